/*
 * What the trees looked like when a run began. An overlay shows the real files live, so nothing
 * else can tell the tool's changes from those that were made beside it.
 */
#pragma once

#include <stdint.h>

#include "stage/store.h"

#define BASELINE_MAX_FILES 5000000

struct mark {
	uint64_t path;
	uint64_t status;
};

typedef VEC(struct mark) baseline;

int baseline_take(const struct stage *stage, struct error *error);
int baseline_load(const struct stage *stage, baseline *marks);

/* `status` is all zero if nothing is at the path now. */
bool baseline_holds(const baseline *marks, const char *path, const struct stat *status);
