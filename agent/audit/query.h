/* Reads audit logs, and picks records out of them. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"

enum criterion {
	BY_TYPE,
	BY_HOST,
	BY_SANDBOX,
	BY_POLICY,
	BY_LABEL,
	BY_OPERATION,
	BY_TARGET,
	BY_TAG,
	BY_USER,
	BY_TOOL,
	BY_APPROVER,
	BY_SINCE,
	BY_UNTIL,
	CRITERION_COUNT,
};

extern const char *const criterion_names[CRITERION_COUNT];

/* A record has to meet every criterion that has values, with any one of them. */
struct query {
	strings values[CRITERION_COUNT];
};

int query_add(struct query *query, enum criterion criterion, const char *value,
	      struct error *error);
bool query_matches(const struct query *query, const json_t *record);
void query_free(struct query *query);

#define LOG_MAX_LINE (16 << 20)

struct log_reader {
	void (*on_record)(void *owner, const json_t *record);
	void (*on_damage)(void *owner, const char *where_and_what);
	void *owner;
};

/* `path` is a segment or a directory of them. Damage is reported, and the rest is still read. */
int log_read(const char *path, const struct log_reader *reader, struct error *error);
