/* From a policy and the host's baseline to the rules that are enforced and those that are watched.
 */
#pragma once

#include "policy/askable.h"
#include "policy/watched.h"
#include "sandbox/context.h"

/*
 * Leaves `rules` and `watched` to be compiled. Changes `policy` to what is enforced. `baseline` may
 * be NULL. With `watched` NULL, a policy in `observe` mode is taken as if it were enforced.
 */
int resolve_layers(struct rules *rules, struct watched *watched, struct policy *policy,
		   const struct policy *baseline, const struct context *context,
		   struct error *error);

/* The limits that resolve_layers() will give a launch, known before any path is looked at. */
void layers_foresee_limits(int64_t limits[LIMIT_COUNT], const struct policy *policy,
			   const struct policy *baseline, const struct context *context);

/* Compiles the policy's `escalation`, less what its denials and the baseline refuse. */
int resolve_askable(struct askable *askable, const struct policy *policy,
		    const struct policy *baseline, const struct context *context,
		    struct error *error);
