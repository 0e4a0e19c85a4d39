/* From a policy and the host's baseline to the rules that are enforced and those that are watched.
 */
#pragma once

#include "policy/watched.h"
#include "sandbox/context.h"

/*
 * Leaves `rules` and `watched` to be compiled. Changes `policy` to what is enforced. `baseline` may
 * be NULL. With `watched` NULL, a policy in `observe` mode is taken as if it were enforced.
 */
int resolve_layers(struct rules *rules, struct watched *watched, struct policy *policy,
		   const struct policy *baseline, const struct context *context,
		   struct error *error);
