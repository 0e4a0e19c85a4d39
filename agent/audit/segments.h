/* The files of a log's directory: their names, their modes, and what becomes of old ones. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/memory.h"

/* The names in order, each once and without ".gz". The active segment sorts after rotated ones. */
int segments_list(int directory, strings *names);

/* If only the compressed form is there, opens that and adds ".gz" to `name`. */
int segment_open(int directory, char **name);

char *segment_name(uint64_t first, uint64_t last);

/* Opens a file of the log, or creates it so that the log's readers can read it. */
int log_file_open(int directory, const char *name, int flags);

/* Lets a group read the log, and all that is added to it. */
int segments_share(int directory, gid_t group);

/* The number of the first record after the segments that were last written before `time`, or 0. */
uint64_t segments_expired(int directory, int64_t time);

/* Whether segments_tidy() has anything to do. */
bool segments_untidy(int directory, uint64_t kept_from);

/* Removes the segments before record `kept_from`, and compresses the other rotated ones. */
int segments_tidy(int directory, uint64_t kept_from);

/* The same in a process of its own, which nobody waits for. */
void segments_tidy_later(int directory, uint64_t kept_from);
