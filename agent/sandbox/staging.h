/* `run --stage`: puts an overlay over each writable tree. */
#pragma once

#include "sandbox/plan.h"
#include "stage/store.h"

/* Creates plan->stage, or fails if any of the tool's writes could not be held. */
int staging_begin(struct plan *plan, char *const *command, const json_t *labels,
		  struct error *error);

/* In the child's new mount namespace, before anything else is mounted. */
int staging_mount(const struct plan *plan, struct error *error);

void staging_free(struct plan *plan);
