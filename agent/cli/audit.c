/* pinfold audit query */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "audit/query.h"
#include "base/json.h"
#include "base/places.h"
#include "cli/cli.h"

static const char help[] =
	"Usage: pinfold audit query [--json] [--log PATH]... [FILTERS]\n\n"
	"Prints the records that pass every filter. Repeating a filter means \"or\".\n\n"
	"  --type TYPE        --sandbox ID        --operation OPERATION  --user USER\n"
	"  --host NAME        --policy ID         --target GLOB          --tool NAME\n"
	"  --label KEY=VALUE  --tag TAG           --approver USER\n"
	"  --since TIME       --until TIME        (RFC 3339, a date, or an age such as 1h or 7d)\n"
	"  --log PATH         read this file or directory, not this user's own log\n\n"
	"The status is 1 if part of the log is damaged; the rest is still read.\n\n"
	"Example: pinfold audit query --type permission_denied --since 1h";

enum {
	OPTION_JSON = CRITERION_COUNT,
	OPTION_LOG,
	OPTION_HELP,
	OPTION_COUNT,
};

struct querying {
	struct query query;
	VEC(const char *) logs;
	bool json;
	bool damaged;
};

static void querying_free(struct querying *querying)
{
	query_free(&querying->query);
	free(querying->logs.items);
}

static const char *text_or(const json_t *object, const char *key, const char *otherwise)
{
	return json_get_text(object, key) ? json_get_text(object, key) : otherwise;
}

static char *describe_denial(const json_t *record)
{
	const json_t *rule = json_object_get(record, "rule"),
		     *process = json_object_get(record, "process");
	AUTO_FREE char *target = json_get_bytes(record, "target"),
		       *destination = json_get_bytes(record, "destination");
	AUTO_FREE char *times = format_text(", %lld times", json_get_integer(record, "count"));
	AUTO_FREE char *who = process ? format_text(" by %s[%lld]", text_or(process, "comm", ""),
						    json_get_integer(process, "pid"))
				      : copy_text("");

	return format_text("%s %s%s%s%s (%s%s%s; %s%s)", json_get_text(record, "operation"),
			   target ? target : "", destination ? " -> " : "",
			   destination ? destination : "", who, text_or(rule, "key", ""),
			   json_get_text(rule, "entry") ? ": " : "", text_or(rule, "entry", ""),
			   text_or(record, "source", ""),
			   json_get_integer(record, "count") > 1 ? times : "");
}

static char *describe(const json_t *record)
{
	if (json_get_text(record, "operation"))
		return describe_denial(record);
	if (json_object_get(record, "command"))
		return json_to_text(json_object_get(record, "command"), 0);
	if (json_get_text(record, "level"))
		return format_text("policy %s at level %s", text_or(record, "policy", ""),
				   json_get_text(record, "level"));
	if (json_object_get(record, "status"))
		return format_text("status %lld after %lld ms", json_get_integer(record, "status"),
				   json_get_integer(json_object_get(record, "usage"), "wallMs"));
	if (json_object_get(record, "count"))
		return format_text("%lld, as %s", json_get_integer(record, "count"),
				   text_or(record, "reason", "no reason is given"));
	return copy_text(json_get_bool(record, "abandoned") ? "abandoned" : "-");
}

static void on_record(void *owner, const json_t *record)
{
	const struct querying *querying = owner;
	AUTO_FREE char *description = NULL;

	if (!query_matches(&querying->query, record))
		return;
	if (querying->json) {
		print_json(json_incref((json_t *)record));
		return;
	}
	description = describe(record);
	print_line(stdout, "%.19sZ %-12s %-20s %s", text_or(record, "time", "-"),
		   text_or(record, "sandbox", "-"), json_get_text(record, "type"), description);
}

static void on_damage(void *owner, const char *where_and_what)
{
	((struct querying *)owner)->damaged = true;
	complain(0, "%s", where_and_what);
}

/* Returns -1 if the query is to go on, else the status. */
static int parse_options(struct querying *querying, int argc, char **argv)
{
	enum {
		FIRST = 256
	};
	struct option options[OPTION_COUNT + 1] = {
		[OPTION_JSON] = { "json", no_argument, NULL, FIRST + OPTION_JSON },
		[OPTION_LOG] = { "log", required_argument, NULL, FIRST + OPTION_LOG },
		[OPTION_HELP] = { "help", no_argument, NULL, 'h' },
	};
	struct error error;
	int found;

	for (int i = 0; i < CRITERION_COUNT; i++)
		options[i] =
			(struct option){ criterion_names[i], required_argument, NULL, FIRST + i };
	while ((found = next_option(argc, argv, ":h", options, &error)) != -1) {
		if (found == 'h')
			return puts(help) < 0;
		if (found == FIRST + OPTION_JSON)
			querying->json = true;
		else if (found == FIRST + OPTION_LOG)
			vec_push(&querying->logs, optarg);
		else if (found == '?' ||
			 query_add(&querying->query, (enum criterion)(found - FIRST), optarg,
				   &error) < 0)
			return complain(EXIT_USAGE, "%s", error.text);
	}
	return argv[optind]
		       ? complain(EXIT_USAGE, "unexpected \"%.80s\"; a log is named with --log",
				  argv[optind])
		       : -1;
}

static int audit_query(int argc, char **argv)
{
	CLEANUP(querying_free) struct querying querying = { 0 };
	const struct log_reader reader = { on_record, on_damage, &querying };
	AUTO_FREE char *own = place_log();
	int status = parse_options(&querying, argc, argv);
	struct error error;

	if (status >= 0)
		return status;
	if (!querying.logs.count && access(own, F_OK) < 0 && errno == ENOENT)
		return complain(0, "there is no log at %s yet%s", own,
				geteuid() ? "; runs under sudo are in root's" : "");
	if (!querying.logs.count)
		vec_push(&querying.logs, own);
	vec_each(log, &querying.logs)
		if (log_read(*log, &reader, &error) < 0)
			return complain(EXIT_USAGE, "%s", error.text);
	return querying.damaged ? EXIT_NO : 0;
}

int command_audit(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "query", audit_query, "print the records that pass some filters" },
		{ 0 },
	};

	return dispatch("pinfold audit", commands, argc, argv);
}
