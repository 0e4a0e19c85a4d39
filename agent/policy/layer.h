/*
 * Puts one policy under another, so that both have to allow. The result is again one set of rules,
 * so every level enforces it and `explain` agrees.
 */
#pragma once

#include "policy/rules.h"

/* For what is not in the rules. Fails if the policy asks for what the baseline cannot give. */
int policy_apply_baseline(struct policy *policy, const struct policy *baseline,
			  struct error *error);

/* The same for a layer that the caller has chosen. It also decides the user and the tolerance. */
int policy_check_ceiling(const struct policy *ceiling, struct error *error);
int policy_apply_ceiling(struct policy *policy, const struct policy *ceiling, struct error *error);

/*
 * Adds to the empty `both` what two compiled sets of rules agree on. Where two different patterns
 * overlap in part, that part is left out.
 */
void rules_intersect(struct rules *both, const struct rules *own, const struct rules *baseline);

/* Makes the policy allow all that it could refuse, which is how one in `observe` mode is enforced.
 */
void policy_widen(struct policy *policy);

/* 0 stands for no limit. */
int64_t lower_limit(int64_t a, int64_t b);
