/* Resolves each layer by itself, and then joins them. */
#include "sandbox/layers.h"

#include <errno.h>

#include "policy/layer.h"
#include "sandbox/resolve.h"

static int resolve_under(struct rules *rules, const struct policy *policy,
			 const struct policy *baseline, const struct context *context,
			 struct error *error)
{
	AUTO_RULES struct rules own = { 0 }, outer = { 0 };
	struct context of_baseline = *context;

	/* A baseline only takes away, so no workspace is too wide for it. */
	of_baseline.workspace = context->workspace ?: "/";
	if (resolve_policy(&own, policy, context, error) < 0 || rules_compile(&own, error) < 0)
		return -EINVAL;
	if (resolve_policy(&outer, baseline, &of_baseline, error) < 0 ||
	    rules_compile(&outer, error) < 0)
		return fail_within(error, -EINVAL, "the host's baseline");
	rules_intersect(rules, &own, &outer);
	return 0;
}

int resolve_layers(struct rules *rules, struct watched *watched, struct policy *policy,
		   const struct policy *baseline, const struct context *context,
		   struct error *error)
{
	if (watched && policy_observes(policy)) {
		if (resolve_policy(&watched->observed, policy, context, error) < 0)
			return -EINVAL;
		watched->observes = true;
		policy_widen(policy);
	}
	if ((baseline && policy_apply_baseline(policy, baseline, error) < 0) ||
	    (watched && resolve_audited(&watched->audited, policy, context, error) < 0))
		return -EINVAL;
	return baseline ? resolve_under(rules, policy, baseline, context, error)
			: resolve_policy(rules, policy, context, error);
}
