/* Weighs records, and puts each into one line of words. */
#include "audit/describe.h"

#include <string.h>
#include <sys/param.h>

#include "audit/record.h"
#include "base/json.h"
#include "base/text.h"

/* No sum of counts overflows, whatever a damaged log says. */
#define MAX_COUNT (1LL << 32)

static int type_of(const json_t *record)
{
	return find_name(record_type_names, RECORD_TYPE_COUNT, json_get_text(record, "type"));
}

bool record_is_denial(const json_t *record)
{
	int type = type_of(record);

	return type == RECORD_PERMISSION_DENIED || type == RECORD_SECURITY_VIOLATION ||
	       type == RECORD_LIMIT_EXCEEDED;
}

bool record_is_observed(const json_t *record)
{
	return json_is_false(json_object_get(record, "enforced"));
}

bool record_is_refused_check(const json_t *record)
{
	return json_is_false(json_object_get(record, "allowed"));
}

bool record_has_tag(const json_t *record, const char *tag)
{
	const json_t *member;
	size_t index;

	json_array_foreach(json_object_get(record, "tags"), index, member)
		if (json_is_string(member) && !strcmp(json_string_value(member), tag))
			return true;
	return false;
}

long long record_count(const json_t *record)
{
	const json_t *count = json_object_get(record, "count");

	return json_is_integer(count) ? MAX(0, MIN(json_integer_value(count), MAX_COUNT)) : 1;
}

const json_t *record_uid(const json_t *record)
{
	return json_object_get(record, "uid")
		       ?: json_object_get(json_object_get(record, "process"), "uid");
}

enum weight record_weight(const json_t *record)
{
	int type = type_of(record);
	bool credential = record_has_tag(record, "credential");

	if (type == RECORD_SECURITY_VIOLATION || (credential && record_is_denial(record)))
		return WEIGHT_ALARM;
	if (record_is_denial(record))
		return record_is_observed(record) ? WEIGHT_NOTABLE : WEIGHT_DENIAL;
	if (type == RECORD_EVENTS_LOST || record_is_refused_check(record))
		return WEIGHT_DENIAL;
	if (credential || type == RECORD_POLICY_CHANGED ||
	    (type >= RECORD_ESCALATION_REQUESTED && type <= RECORD_ESCALATION_REVOKED))
		return WEIGHT_NOTABLE;
	return WEIGHT_ROUTINE;
}

char *value_to_text(const json_t *value)
{
	if (!value || json_is_string(value))
		return copy_text(json_string_value(value) ?: "");
	return json_to_text(value, JSON_COMPACT);
}

char *describe_rule(const json_t *record)
{
	const json_t *rule = json_object_get(record, "rule");
	const char *entry = json_get_text(rule, "entry");

	return format_text("%s%s%s", json_get_text(rule, "key") ?: "", entry ? ": " : "",
			   entry ?: "");
}

char *describe_command(const json_t *record)
{
	const json_t *word;
	size_t index, size;
	char *text;
	FILE *stream = must(open_memstream(&text, &size));

	json_array_foreach(json_object_get(record, "command"), index, word) {
		AUTO_FREE char *quoted = text_for_shell(json_string_value(word) ?: "");

		fprintf(stream, "%s%s", index ? " " : "", quoted);
	}
	return must(fclose(stream) == 0 ? text : NULL);
}

static void put_access(FILE *stream, const json_t *record)
{
	const json_t *process = json_object_get(record, "process");
	const char *source = json_get_text(record, "source");
	AUTO_FREE char *target = json_get_bytes(record, "target"), *rule = describe_rule(record),
		       *destination = json_get_bytes(record, "destination");

	fprintf(stream, " %s %s", json_get_text(record, "operation"), target ?: "");
	if (destination)
		fprintf(stream, " -> %s", destination);
	if (json_get_text(process, "comm"))
		fprintf(stream, " by %s[%lld]", json_get_text(process, "comm"),
			json_get_integer(process, "pid"));
	if (*rule)
		fprintf(stream, " (%s%s%s)", rule, source ? "; " : "", source ?: "");
	if (record_count(record) > 1)
		fprintf(stream, " %lld times", record_count(record));
	if (record_has_tag(record, "credential"))
		fputs(" [credential]", stream);
	if (record_is_observed(record) && record_is_denial(record))
		fputs(" [observed]", stream);
}

static void put_subject(FILE *stream, const json_t *record)
{
	AUTO_FREE char *command = describe_command(record);

	if (json_get_text(record, "operation"))
		put_access(stream, record);
	else if (*command)
		fprintf(stream, " %s", command);
	else if (type_of(record) == RECORD_EVENTS_LOST)
		fprintf(stream, " events: %lld", record_count(record));
	else if (json_get_text(record, "policy") &&
		 (type_of(record) == RECORD_SANDBOX_CREATED || !json_object_get(record, "sandbox")))
		fprintf(stream, " policy %s", json_get_text(record, "policy"));
	if (json_object_get(record, "status"))
		fprintf(stream, " status %lld after %lld ms", json_get_integer(record, "status"),
			json_get_integer(json_object_get(record, "usage"), "wallMs"));
	if (json_object_get(record, "allowed"))
		fputs(record_is_refused_check(record) ? " [refused]" : " [allowed]", stream);
	if (json_get_bool(record, "abandoned"))
		fputs(" abandoned", stream);
}

char *describe_record(const json_t *record)
{
	static const struct {
		const char *key, *format;
	} details[] = {
		{ "level", " at level %s" },  { "records", ", records: %s" },
		{ "request", " request %s" }, { "approver", " decided by %s" },
		{ "expires", " until %s" },   { "reason", " (%s)" },
	};
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *stream = must(open_memstream(&text, &size));

	put_subject(stream, record);
	for (size_t i = 0; i < ARRAY_SIZE(details); i++) {
		AUTO_FREE char *value = value_to_text(json_object_get(record, details[i].key));

		if (*value)
			fprintf(stream, details[i].format, value);
	}
	must(fclose(stream) == 0 ? text : NULL);
	return copy_text(size ? text + 1 : "-");
}
