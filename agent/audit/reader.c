/* Streams the records of a log's segments, compressed or not. */
#include <errno.h>
#include <string.h>
#include <zlib.h>

#include "audit/log.h"
#include "audit/query.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"

static void report(const struct log_reader *reader, const char *path, size_t number,
		   const char *what)
{
	AUTO_FREE char *text = format_text("%s:%zu: %s", path, number, what);

	reader->on_damage(reader->owner, text);
}

static void read_line(const struct log_reader *reader, const char *path, size_t number,
		      const char *line)
{
	json_auto_t *record = NULL;
	json_error_t syntax;

	if (starts_with(line, "\xef\xbb\xbf"))
		line += 3;
	if (!line[strspn(line, " \t\r\n")])
		return;
	record = json_loads(line, 0, &syntax);
	if (!record)
		report(reader, path, number, syntax.text);
	else if (json_get_integer(record, "v") > RECORD_VERSION)
		report(reader, path, number, "a record of a later version than this pinfold reads");
	else if (json_get_integer(record, "v") < 1 || !json_get_text(record, "type"))
		report(reader, path, number, "not an audit record");
	else
		reader->on_record(reader->owner, record);
}

static int read_segment(const char *path, const struct log_reader *reader, struct error *error)
{
	gzFile file = gzopen(path, "rbe");
	AUTO_FREE char *line = NULL;
	size_t number = 1;
	z_off_t start = 0;
	const char *problem;
	bool skipping = false;
	int status;

	if (!file)
		return fail_errno(error, "cannot open %s", path);
	line = zalloc(LOG_MAX_LINE);
	for (; gzgets(file, line, LOG_MAX_LINE); start = gztell(file)) {
		size_t length = (size_t)(gztell(file) - start);
		bool whole = line[length - 1] == '\n' || length < LOG_MAX_LINE - 1;

		if (!skipping && (!whole || strlen(line) != length))
			report(reader, path, number,
			       whole ? "the line has NUL bytes" : "the line is longer than 16 MiB");
		else if (!skipping)
			read_line(reader, path, number, line);
		skipping = !whole;
		number += whole;
	}
	problem = gzerror(file, &status);
	if (status != Z_OK)
		reader->on_damage(reader->owner, problem);
	gzclose(file);
	return 0;
}

static int is_segment(const struct dirent *entry)
{
	return ends_with(entry->d_name, ".jsonl") || ends_with(entry->d_name, ".jsonl.gz");
}

int log_read(const char *path, const struct log_reader *reader, struct error *error)
{
	AUTO_FREE struct dirent **segments = NULL;
	int count = scandir(path, &segments, is_segment, alphasort), code = 0;

	if (count < 0)
		return errno == ENOTDIR ? read_segment(path, reader, error)
					: fail_errno(error, "cannot read the log %s", path);
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *segment = path_join(path, segments[i]->d_name);

		code = code < 0 ? code : read_segment(segment, reader, error);
		free(segments[i]);
	}
	return code;
}
