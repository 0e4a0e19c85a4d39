/* The columns and colours of a record. */
#include "cli/records.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "audit/describe.h"
#include "base/buffer.h"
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

static void add_cell(struct buffer *line, const char *text, size_t width, const char *colour)
{
	AUTO_FREE char *safe = text_for_terminal(text ? text : "-");

	if (colour)
		BUFFER_ADD(line, "\033[", colour, "m");
	buffer_add_text(line, safe);
	for (size_t length = strlen(safe); length < width; length++)
		buffer_add_text(line, " ");
	buffer_add_text(line, colour ? "\033[0m " : " ");
}

void print_record(const json_t *record, struct record_style *style)
{
	static const char *const colours[] = {
		[WEIGHT_NOTABLE] = "36",
		[WEIGHT_DENIAL] = "33",
		[WEIGHT_ALARM] = "1;31",
	};
	const char *host = json_get_text(record, "host"), *time = json_get_text(record, "time");
	AUTO_FREE char *description = NULL, *safe = NULL;
	AUTO_BUFFER struct buffer line = { 0 };
	char seconds[] = "2000-01-01T00:00:00Z";

	if (style->json) {
		print_json(json_incref((json_t *)record));
		return;
	}
	if (time)
		memcpy(seconds, time, strnlen(time, sizeof(seconds) - sizeof("Z")));
	add_cell(&line, time ? seconds : NULL, 20, style->colour ? "2" : NULL);
	if (style->hosts) {
		style->host_width =
			MAX(style->host_width, host ? (int)strnlen(host, MAX_HOST_WIDTH) : 1);
		add_cell(&line, host, (size_t)style->host_width, NULL);
	}
	add_cell(&line, json_get_text(record, "sandbox"), 12, NULL);
	add_cell(&line, json_get_text(record, "type"), 23,
		 style->colour ? colours[record_weight(record)] : NULL);
	description = describe_record(record);
	safe = text_for_terminal(description);
	buffer_add_text(&line, safe);
	puts(buffer_text(&line));
}
