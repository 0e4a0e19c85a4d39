/* Filters the records of several logs, and merges them. */
#include "audit/reader.h"

#include <string.h>

#include "audit/format.h"
#include "audit/query.h"
#include "base/json.h"

#define PROGRESS_LINES 4096
#define PREV_END "\"}"

struct source_log {
	struct cursor cursor;
	json_t *record; /* its next one that matches, or NULL at its end */
	const char *time;
	/*
	 * Parsing takes most of the time, so a line that cannot match is only held. If the next
	 * line has its hash, it is as it was written. If not, it is parsed after all, to report
	 * damage.
	 */
	VEC(char) held;
	struct line held_line;
	char *held_segment;
};

struct merge {
	VEC(struct source_log) logs;
	const struct query *query;
	const struct log_reader *reader;
	uint64_t lines;
};

static void merge_free(struct merge *merge)
{
	vec_each(log, &merge->logs) {
		cursor_close(&log->cursor);
		json_decref(log->record);
		free(log->held.items);
		free(log->held_segment);
	}
	free(merge->logs.items);
}

static void count_line(struct merge *merge)
{
	uint64_t done = 0, total = 0;

	if (++merge->lines % PROGRESS_LINES || !merge->reader->on_progress)
		return;
	vec_each(log, &merge->logs) {
		done += cursor_progress(&log->cursor);
		total += log->cursor.total;
	}
	merge->reader->on_progress(merge->reader->owner, done, total);
}

static json_t *parse_or_report(const struct merge *merge, const char *segment,
			       const struct line *line)
{
	struct error error;
	json_t *record = parse_record(line, &error);

	if (!record) {
		fail_within(&error, 0, "%s:%zu", segment, line->number);
		merge->reader->on_damage(merge->reader->owner, error.text);
	}
	return record;
}

static void hold(struct source_log *log, const struct line *line)
{
	vec_reserve(&log->held, line->length + 1);
	log->held_line = *line;
	log->held_line.text = memcpy(log->held.items, line->text, line->length + 1);
	if (!log->held_segment || strcmp(log->held_segment, log->cursor.segment) != 0) {
		free(log->held_segment);
		log->held_segment = copy_text(log->cursor.segment);
	}
}

static bool follows(const struct line *line, const struct line *before)
{
	char hash[HASH_HEX + 1];

	if (line->length < HASH_HEX + strlen(PREV_END))
		return false;
	hash_line(hash, before->text, before->length);
	return !memcmp(line->text + line->length - strlen(PREV_END) - HASH_HEX, hash, HASH_HEX);
}

static void release_held(const struct merge *merge, struct source_log *log, const struct line *next)
{
	if (log->held_line.text && !(next && follows(next, &log->held_line)))
		json_decref(parse_or_report(merge, log->held_segment, &log->held_line));
	log->held_line.text = NULL;
}

static void advance(struct merge *merge, struct source_log *log)
{
	struct line line;

	json_decref(TAKE(log->record));
	while (cursor_next(&log->cursor, &line)) {
		json_auto_t *record = NULL;

		count_line(merge);
		release_held(merge, log, &line);
		if (query_rules_out(merge->query, line.text)) {
			hold(log, &line);
			continue;
		}
		record = parse_or_report(merge, log->cursor.segment, &line);
		if (record && query_matches(merge->query, record)) {
			log->time = json_get_text(record, "time") ?: "";
			log->record = TAKE(record);
			return;
		}
	}
	release_held(merge, log, NULL);
}

static struct source_log *earliest(const struct merge *merge)
{
	struct source_log *found = NULL;

	vec_each(log, &merge->logs)
		if (log->record && (!found || strcmp(log->time, found->time) < 0))
			found = log;
	return found;
}

int logs_read(const strings *paths, const struct query *query, const struct log_reader *reader,
	      struct error *error)
{
	CLEANUP(merge_free) struct merge merge = { .query = query, .reader = reader };
	struct source_log *next;

	vec_each(path, paths) {
		int code;

		vec_push(&merge.logs, { 0 });
		code = cursor_open(&vec_last(&merge.logs)->cursor, *path, reader, error);
		if (code < 0)
			return code;
	}
	vec_each(log, &merge.logs)
		advance(&merge, log);
	while ((next = earliest(&merge))) {
		reader->on_record(reader->owner, next->record);
		advance(&merge, next);
	}
	return 0;
}

int log_read(const char *path, const struct log_reader *reader, struct error *error)
{
	AUTO_STRINGS strings paths = { 0 };

	vec_push(&paths, copy_text(path));
	return logs_read(&paths, &(struct query){ 0 }, reader, error);
}
