/* Numbers and chains records under a lock, carrying on from whatever the last writer left. */
#include "audit/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

#define LINE_START "{\"v\":1,\"seq\":"
#define HASH_HEX (crypto_hash_sha256_BYTES * 2)

struct tail {
	uint64_t sequence;
	char hash[HASH_HEX + 1];
	bool torn; /* the file does not end with a newline */
};

static int open_segment(const struct log *log)
{
	int fd = open(log->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

	return fd < 0 ? last_error() : fd;
}

int log_open(struct log *log, const char *directory, struct error *error)
{
	AUTO_FREE char *lock = path_join(directory, "lock");
	AUTO_CLOSE int segment = -1;
	int code = make_directories(directory, 0700);

	if (code < 0)
		return fail_code(error, code, "cannot create the audit log's directory %s",
				 directory);
	/* Whoever can open the lock can hold it. Nobody may read it, and no sandbox may write here.
	 */
	log->lock = open(lock, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0200);
	if (log->lock < 0)
		return fail_errno(error, "cannot open the audit log's lock %s", lock);
	log->path = path_join(directory, LOG_SEGMENT);
	segment = open_segment(log);
	return segment < 0 ? fail_code(error, segment, "cannot open the audit log %s", log->path)
			   : 0;
}

void log_close(struct log *log)
{
	if (log->path)
		close(log->lock);
	free(log->path);
	log->path = NULL;
}

static void hash_line(struct tail *tail, const char *line, size_t length)
{
	unsigned char hash[crypto_hash_sha256_BYTES];

	crypto_hash_sha256(hash, (const unsigned char *)line, length);
	sodium_bin2hex(tail->hash, sizeof(tail->hash), hash, sizeof(hash));
}

/* Looks in the last `window` bytes. Returns 1 if that was too few. */
static int find_tail(int fd, size_t size, size_t window, struct tail *tail)
{
	AUTO_FREE char *text = zalloc(window + 1);
	bool last = true;
	char *end;

	if (pread(fd, text, window, (off_t)(size - window)) != (ssize_t)window)
		return -EIO;
	tail->torn = text[window - 1] != '\n';
	/* The hash is that of the last line, whole or not. The number is the last that can be read.
	 */
	for (end = text + window - !tail->torn; end >= text; last = false) {
		char *newline = memrchr(text, '\n', (size_t)(end - text)),
		     *line = newline ? newline + 1 : text, *rest;

		if (!newline && window < size)
			return 1;
		if (last)
			hash_line(tail, line, (size_t)(end - line));
		if (starts_with(line, LINE_START)) {
			tail->sequence = strtoull(line + strlen(LINE_START), &rest, 10);
			if (*rest == ',')
				return 0;
		}
		tail->sequence = 0;
		if (!newline)
			break;
		end = newline;
	}
	return 0;
}

static int read_tail(int fd, size_t size, struct tail *tail)
{
	int code = size > 0;

	for (size_t window = 4096; code > 0; window *= 8)
		code = find_tail(fd, size, MIN(window, size), tail);
	return code;
}

static char *format_lines(const json_t *records, struct tail *tail)
{
	VEC(char) text = { 0 };
	const json_t *record;
	size_t index;

	vec_reserve(&text, 1);
	text.items[0] = '\0';
	json_array_foreach(records, index, record) {
		AUTO_FREE char *members = json_to_text(record, JSON_COMPACT | JSON_EMBED);
		int length;

		vec_reserve(&text, text.count + strlen(members) + HASH_HEX + 64);
		length = sprintf(text.items + text.count,
				 LINE_START "%" PRIu64 ",%s,\"prev\":\"%s\"}\n", ++tail->sequence,
				 members, tail->hash);
		hash_line(tail, text.items + text.count, (size_t)length - 1);
		text.count += (size_t)length;
	}
	return text.items;
}

static int append_locked(const struct log *log, const json_t *records, struct tail *tail,
			 char **lines)
{
	/* Opened each time, so that a log that was moved away is followed by a new one. */
	AUTO_CLOSE int fd = open_segment(log);
	struct stat status;
	int code;

	if (fd < 0 || fstat(fd, &status) < 0)
		return fd < 0 ? fd : last_error();
	code = read_tail(fd, (size_t)status.st_size, tail);
	if (code == 0 && tail->torn)
		code = write_all(fd, "\n", 1);
	if (code < 0)
		return code;
	*lines = format_lines(records, tail);
	code = write_all(fd, *lines, strlen(*lines));
	if (code < 0 && ftruncate(fd, status.st_size) < 0)
		return last_error();
	return code;
}

int log_append(struct log *log, const json_t *records, char **lines)
{
	struct tail tail = { 0 };
	int code = TEMP_FAILURE_RETRY(flock(log->lock, LOCK_EX)) < 0 ? last_error() : 0;

	*lines = NULL;
	memset(tail.hash, '0', HASH_HEX);
	if (code == 0)
		code = append_locked(log, records, &tail, lines);
	flock(log->lock, LOCK_UN);
	if (!*lines)
		*lines = format_lines(records, &tail);
	return code;
}
