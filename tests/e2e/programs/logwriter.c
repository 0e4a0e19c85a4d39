/*
 * Usage: logwriter DIRECTORY SETTINGS
 *
 * Writes a log as the agent does. SETTINGS is the `audit` object of agent.json. Each line of input
 * gets a line of output, "ok" or an error, and is one of:
 *   a JSON array   appends these records, with the time and the host filled in where absent
 *   tick           does what is due
 *   shutdown       writes the checkpoint that the daemon ends with
 */
#include <errno.h>
#include <string.h>

#include "audit/log.h"
#include "audit/record.h"

static int append(struct log *log, const char *line, struct error *error)
{
	json_auto_t *given = json_loads(line, 0, NULL), *records = json_array();
	AUTO_FREE char *lines = NULL;
	json_t *members;
	size_t index;
	int code;

	if (!json_is_array(given))
		return fail(error, -EINVAL, "not a request");
	json_array_foreach(given, index, members)
		json_array_append_new(records, record_new(RECORD_PERMISSION_DENIED, members, 0));
	code = log_append(log, records, &lines);
	return code < 0 ? fail_code(error, code, "cannot append") : 0;
}

static int serve(struct log *log, const char *line, struct error *error)
{
	if (!strcmp(line, "tick\n")) {
		log_tick(log);
		return 0;
	}
	if (!strcmp(line, "shutdown\n"))
		return log_checkpoint(log, "shutdown") < 0 ? fail(error, -EIO, "cannot sign") : 0;
	return append(log, line, error);
}

int main(int argc, char **argv)
{
	json_auto_t *audit = argc == 3 ? json_loads(argv[2], 0, NULL) : NULL;
	CLEANUP(log_close) struct log log = { 0 };
	struct error error = { "usage: logwriter DIRECTORY SETTINGS" };
	struct log_settings settings;
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;

	setlinebuf(stdout);
	if (!audit || log_settings_parse(&settings, audit, &error) < 0 ||
	    log_open(&log, argv[1], &settings, &error) < 0)
		return puts(error.text) >= 0;
	puts("ok");
	while (getline(&line, &capacity, stdin) > 0)
		puts(serve(&log, line, &error) < 0 ? error.text : "ok");
	return 0;
}
