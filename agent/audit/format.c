/* Frames and hashes lines, and converts times. */
#include "audit/format.h"

#include <inttypes.h>
#include <sodium.h>
#include <string.h>
#include <time.h>

#include "base/json.h"
#include "base/memory.h"

const struct link first_link = {
	0, "0000000000000000000000000000000000000000000000000000000000000000"
};

void hash_line(char hash[HASH_HEX + 1], const char *line, size_t length)
{
	unsigned char bytes[crypto_hash_sha256_BYTES];

	crypto_hash_sha256(bytes, (const unsigned char *)line, length);
	sodium_bin2hex(hash, HASH_HEX + 1, bytes, sizeof(bytes));
}

json_t *abridge_record(const json_t *record)
{
	enum {
		LONGEST_MEMBER = 1024
	};
	json_t *abridged = json_object(), *value;
	const char *key;

	json_object_foreach((json_t *)record, key, value)
		if (json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) <= LONGEST_MEMBER)
			json_object_set(abridged, key, value);
	json_object_set_new(abridged, "abridged", json_true());
	return abridged;
}

static char *frame(const struct link *link, const json_t *record)
{
	AUTO_FREE char *members = json_to_text(record, JSON_COMPACT | JSON_EMBED);

	return format_text(LINE_START "%" PRIu64 ",%s,\"prev\":\"%s\"}", link->sequence + 1,
			   members, link->hash);
}

char *chain_record(struct link *link, const json_t *record)
{
	char *line = frame(link, record);

	/* A line that no reader takes would let one client spoil the whole log's verdict. */
	if (strlen(line) >= LOG_MAX_LINE) {
		json_auto_t *abridged = abridge_record(record);

		free(line);
		line = frame(link, abridged);
	}
	link->sequence++;
	hash_line(link->hash, line, strlen(line));
	return line;
}

int64_t time_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * MICROSECONDS + now.tv_nsec / 1000;
}

char *time_to_text(int64_t time)
{
	time_t seconds = time > 0 ? time / MICROSECONDS : 0;
	char text[32] = "";
	struct tm fields;

	if (gmtime_r(&seconds, &fields))
		strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", &fields);
	return format_text("%s.%06dZ", text, time > 0 ? (int)(time % MICROSECONDS) : 0);
}

bool time_from_text(const char *text, int64_t *time)
{
	struct tm fields = { 0 };
	const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S.", &fields) : NULL;

	if (!rest || strspn(rest, "0123456789") != 6 || strcmp(rest + 6, "Z") != 0 ||
	    fields.tm_year < 70 || strlen(text) != TIME_LENGTH)
		return false;
	*time = timegm(&fields) * MICROSECONDS + strtol(rest, NULL, 10);
	return true;
}
