/* The columns and colours of a record. */
#include "cli/records.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "audit/describe.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"

#define MAX_HOST_WIDTH 32

bool wants_colour(FILE *stream)
{
	const char *terminal = getenv("TERM"), *plain = getenv("NO_COLOR");

	return isatty(fileno(stream)) && !(plain && *plain) &&
	       !(terminal && !strcmp(terminal, "dumb"));
}

static void print_cell(const char *text, int width, const char *colour)
{
	AUTO_FREE char *safe = text_for_terminal(text ? text : "-");

	if (colour)
		printf("\033[%sm%-*s\033[0m ", colour, width, safe);
	else
		printf("%-*s ", width, safe);
}

void print_record(const json_t *record, struct record_style *style)
{
	static const char *const colours[] = {
		[WEIGHT_NOTABLE] = "36",
		[WEIGHT_DENIAL] = "33",
		[WEIGHT_ALARM] = "1;31",
	};
	const char *host = json_get_text(record, "host"), *time = json_get_text(record, "time");
	AUTO_FREE char *description = NULL, *seconds = NULL;

	if (style->json) {
		print_json(json_incref((json_t *)record));
		return;
	}
	seconds = time ? format_text("%.19sZ", time) : NULL;
	print_cell(seconds, 20, style->colour ? "2" : NULL);
	if (style->hosts) {
		style->host_width =
			MAX(style->host_width, host ? (int)strnlen(host, MAX_HOST_WIDTH) : 1);
		print_cell(host, style->host_width, NULL);
	}
	print_cell(json_get_text(record, "sandbox"), 12, NULL);
	print_cell(json_get_text(record, "type"), 23,
		   style->colour ? colours[record_weight(record)] : NULL);
	description = describe_record(record);
	print_line(stdout, "%s", description);
}
