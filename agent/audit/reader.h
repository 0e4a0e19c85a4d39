/* Streams the records of logs. Damage is reported, and the rest is still read. */
#pragma once

#include "audit/cursor.h"

struct query;

/* `path` is a segment or a directory of them. */
int log_read(const char *path, const struct log_reader *reader, struct error *error);

/* The records that match `query`, merged by time. Those of one log stay in their order. */
int logs_read(const strings *paths, const struct query *query, const struct log_reader *reader,
	      struct error *error);
