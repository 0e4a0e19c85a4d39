/* What `run` tells its user on standard error. */
#pragma once

#include <jansson.h>

#include "sandbox/plan.h"

void summary_print_gaps(const struct plan *plan);

/* `report` is the agent's, and may be NULL. */
void summary_print(const struct plan *plan, const json_t *report);
