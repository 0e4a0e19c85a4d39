/* The filters of `audit query`. */
#include "audit/query.h"

#include <errno.h>
#include <fnmatch.h>
#include <pwd.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "audit/describe.h"
#include "audit/format.h"
#include "audit/record.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

const char *const criterion_names[CRITERION_COUNT] = {
	"type", "host", "sandbox", "policy",   "label", "operation", "target",
	"tag",	"user", "tool",	   "approver", "since", "until",
};

static char *format_time(time_t seconds, long microseconds)
{
	return time_to_text(seconds * MICROSECONDS + microseconds);
}

/* A time with no zone is local. As an upper bound, a date includes its whole day. */
static char *parse_moment(const char *text, bool upper)
{
	struct tm fields = { .tm_isdst = -1 }, check;
	const char *rest = strptime(text, "%Y-%m-%d", &fields);
	long microseconds = 0, offset;

	check = fields;
	if (!rest || timegm(&check) < 0 || check.tm_mday != fields.tm_mday)
		return NULL;
	if (!*rest && upper) {
		fields.tm_mday++;
		return format_time(mktime(&fields) - 1, 999999);
	}
	if (*rest)
		rest = strchr("Tt ", *rest) ? strptime(rest + 1, "%H:%M", &fields) : NULL;
	if (rest && *rest == ':')
		rest = strptime(rest, ":%S", &fields);
	if (rest && *rest == '.')
		for (long scale = 100000; *++rest >= '0' && *rest <= '9'; scale /= 10)
			microseconds += (*rest - '0') * scale;
	if (rest && !*rest)
		return format_time(mktime(&fields), microseconds);
	rest = !rest ? NULL : *rest == 'z' ? rest + 1 : strptime(rest, "%z", &fields);
	offset = fields.tm_gmtoff;
	return rest && !*rest ? format_time(timegm(&fields) - offset, microseconds) : NULL;
}

static char *parse_time(const char *text, bool upper, struct error *error)
{
	char *moment = parse_moment(text, upper);
	int64_t age;

	if (moment)
		return moment;
	if (parse_duration(text, 0, &age, error) < 0) {
		fail(error, 0,
		     "\"%.80s\" is not a time such as 2026-03-01T09:30:00Z, 2026-03-01, 1h or 7d",
		     text);
		return NULL;
	}
	return time_to_text((time_now() / 1000 - age) * 1000);
}

static char *parse_user(const char *text, struct error *error)
{
	const struct passwd *account = getpwnam(text);
	int64_t uid;

	if (account)
		return format_text("%u", account->pw_uid);
	if (parse_integer(text, 0, UINT32_MAX, &uid) == 0)
		return format_text("%u", (unsigned int)uid);
	fail(error, 0, "there is no user \"%.80s\" on this host; give the uid instead", text);
	return NULL;
}

/* A misspelled name would quietly match nothing, which reads as "nothing was denied". */
static char *parse_name(const char *text, const char *const *names, size_t count,
			struct error *error)
{
	struct nearest nearest = { .word = text };

	for (size_t i = 0; i < count; i++) {
		if (fnmatch(text, names[i], 0) == 0)
			return copy_text(text);
		nearest_offer(&nearest, names[i]);
	}
	fail(error, 0, "\"%.80s\" is unknown; did you mean \"%s\"?", text, nearest.best);
	return NULL;
}

static char *parse_value(enum criterion criterion, const char *text, struct error *error)
{
	switch (criterion) {
	case BY_TYPE:
		return parse_name(text, record_type_names, RECORD_TYPE_COUNT, error);
	case BY_OPERATION:
		return parse_name(text, operation_names, OP_COUNT, error);
	case BY_USER:
	case BY_APPROVER:
		return parse_user(text, error);
	case BY_SINCE:
	case BY_UNTIL:
		return parse_time(text, criterion == BY_UNTIL, error);
	case BY_LABEL:
		fail(error, 0, "\"%.80s\" is not KEY=VALUE", text);
		return strchr(text, '=') ? copy_text(text) : NULL;
	default:
		return copy_text(text);
	}
}

int query_add(struct query *query, enum criterion criterion, const char *value, struct error *error)
{
	char *parsed = parse_value(criterion, value, error);

	if (!parsed)
		return fail_within(error, -EINVAL, "--%s", criterion_names[criterion]);
	vec_push(&query->values[criterion], parsed);
	return 0;
}

static bool path_matches(const json_t *record, const char *key, const char *pattern)
{
	AUTO_FREE char *path = json_get_bytes(record, key);

	return path && (!strcmp(pattern, path) || fnmatch(pattern, path, 0) == 0);
}

static bool label_matches(const json_t *record, const char *label)
{
	const char *equals = strchr(label, '=');
	const char *value = json_string_value(json_object_getn(json_object_get(record, "labels"),
							       label, (size_t)(equals - label)));

	return value && !strcmp(value, equals + 1);
}

static bool is_number(const json_t *value, const char *digits)
{
	return json_is_integer(value) && json_integer_value(value) == strtoll(digits, NULL, 10);
}

static bool meets(const json_t *record, enum criterion criterion, const char *value)
{
	const char *text =
		json_get_text(record, criterion >= BY_SINCE ? "time" : criterion_names[criterion]);

	switch (criterion) {
	case BY_TYPE:
	case BY_OPERATION:
		return text && fnmatch(value, text, 0) == 0;
	case BY_LABEL:
		return label_matches(record, value);
	case BY_TARGET:
		return path_matches(record, "target", value) ||
		       path_matches(record, "destination", value);
	case BY_TAG:
		return record_has_tag(record, value);
	case BY_USER:
		return is_number(json_object_get(record, "uid"), value) ||
		       is_number(json_object_get(json_object_get(record, "process"), "uid"), value);
	case BY_APPROVER:
		return is_number(json_object_get(record, "approver"), value);
	case BY_SINCE:
		return text && strcmp(text, value) >= 0;
	case BY_UNTIL:
		return text && strcmp(text, value) <= 0;
	default:
		return text && !strcmp(text, value);
	}
}

bool query_matches(const struct query *query, const json_t *record)
{
	for (enum criterion criterion = 0; criterion < CRITERION_COUNT; criterion++) {
		bool met = !query->values[criterion].count;

		vec_each(value, &query->values[criterion])
			met = met || meets(record, criterion, *value);
		if (!met)
			return false;
	}
	return true;
}

const char *query_bound(const struct query *query, enum criterion criterion)
{
	const char *bound = NULL;

	vec_each(value, &query->values[criterion])
		if (!bound || (strcmp(*value, bound) < 0) == (criterion == BY_SINCE))
			bound = *value;
	return bound;
}

/* Whether the longest run of characters that stand for themselves, in JSON and in a glob, is there.
 */
static bool may_have(const char *line, const char *value)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
	const char *longest = value;
	size_t size = 0;

	for (const char *run = value; *run && *run != '['; run++) {
		size_t length = strspn(run, plain);

		longest = length > size ? run : longest;
		size = MAX(size, length);
		run += length ? length - 1 : 0;
	}
	return memmem(line, strlen(line), longest, size);
}

static bool out_of_period(const struct query *query, const char *line)
{
	static const char key[] = ",\"time\":\"";
	const char *since = query_bound(query, BY_SINCE), *until = query_bound(query, BY_UNTIL);
	const char *time = strchr(line + strlen(LINE_START), ',');

	if (!time || !starts_with(time, key))
		return false;
	time += strlen(key);
	return (since && strncmp(time, since, TIME_LENGTH) < 0) ||
	       (until && strncmp(time, until, TIME_LENGTH) > 0);
}

bool query_rules_out(const struct query *query, const char *line)
{
	/* An escape can spell any character. */
	if (!starts_with(line, LINE_START) || strstr(line, "\\u"))
		return false;
	for (enum criterion criterion = 0; criterion < BY_SINCE; criterion++) {
		bool possible = !query->values[criterion].count;

		vec_each(value, &query->values[criterion])
			possible = possible || may_have(line, *value);
		if (!possible)
			return true;
	}
	return out_of_period(query, line);
}

void query_free(struct query *query)
{
	for (enum criterion criterion = 0; criterion < CRITERION_COUNT; criterion++)
		strings_free(&query->values[criterion]);
}
