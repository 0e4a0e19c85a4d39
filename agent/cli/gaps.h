/* Lists a plan's gaps, for `doctor` and `policy check`. */
#pragma once

#include <jansson.h>

#include "sandbox/plan.h"

/* With `of_policy`, each says whether it is tolerated. */
json_t *gaps_to_json(const struct plan *plan, bool of_policy);
void gaps_print(const json_t *gaps);
