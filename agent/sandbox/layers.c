/* Resolves each layer by itself, and then joins them. */
#include "sandbox/layers.h"

#include <errno.h>
#include <string.h>

#include "policy/layer.h"
#include "sandbox/resolve.h"

static int put_under(struct rules *rules, struct rules *own, const struct policy *baseline,
		     const struct context *context, struct error *error)
{
	AUTO_RULES struct rules outer = { 0 };
	struct context of_baseline = *context;

	/* A baseline only takes away, so no workspace is too wide for it. */
	of_baseline.workspace = context->workspace ?: "/";
	if (rules_compile(own, error) < 0)
		return -EINVAL;
	if (resolve_policy(&outer, baseline, &of_baseline, error) < 0 ||
	    rules_compile(&outer, error) < 0)
		return fail_within(error, -EINVAL, "the host's baseline");
	rules_intersect(rules, own, &outer);
	return 0;
}

static int resolve_under(struct rules *rules, const struct policy *policy,
			 const struct policy *baseline, const struct context *context,
			 struct error *error)
{
	AUTO_RULES struct rules own = { 0 };

	return resolve_policy(&own, policy, context, error)
		       ?: put_under(rules, &own, baseline, context, error);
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

static bool is_from_escalation(const struct path_rule *rule, const struct policy *policy)
{
	vec_each(entry, &policy->values[KEY_ESCALATION_PATHS])
		if (rule->origin == entry->origin && !strcmp(rule->cause.entry ?: "", entry->text))
			return true;
	return false;
}

/* The policy's own writable trees take part at first, as the places where a link can be planted. */
static int resolve_as_allowed(struct rules *rules, const struct policy *policy,
			      const struct context *context, struct error *error)
{
	struct entry enabled = { .number = 1 };
	struct policy widened = *policy;
	entries trees = { 0 };
	size_t kept = 0;
	int code;

	vec_each(entry, &policy->values[KEY_READ_WRITE_PATHS])
		vec_push(&trees, *entry);
	vec_each(entry, &policy->values[KEY_ESCALATION_PATHS])
		vec_push(&trees, *entry);
	widened.values[KEY_READ_WRITE_PATHS] = trees;
	widened.values[KEY_ALLOWED_DOMAINS] = policy->values[KEY_ESCALATION_DOMAINS];
	widened.values[KEY_NETWORK_ENABLED] = (entries){ &enabled, 1 };
	code = resolve_policy(rules, &widened, context, error);
	free(trees.items);
	vec_each(rule, &rules->paths)
		if (rule->flags & PATH_RESTRICTIONS || is_from_escalation(rule, policy))
			rules->paths.items[kept++] = *rule;
	rules->paths.count = kept;
	return code;
}

int resolve_askable(struct askable *askable, const struct policy *policy,
		    const struct policy *baseline, const struct context *context,
		    struct error *error)
{
	AUTO_RULES struct rules own = { 0 };

	askable->paths = policy->values[KEY_ESCALATION_PATHS].count;
	askable->domains = policy->values[KEY_ESCALATION_DOMAINS].count;
	askable->hold_ms = policy_number(policy, KEY_ESCALATION_HOLD);
	askable->max_ms =
		policy_number(policy, KEY_ESCALATION_MAX_DURATION) ?: DEFAULT_MAX_DURATION_MS;
	if (!askable->paths && !askable->domains)
		return 0;
	if (resolve_as_allowed(baseline ? &own : &askable->rules, policy, context, error) < 0 ||
	    (baseline && put_under(&askable->rules, &own, baseline, context, error) < 0))
		return fail_within(error, -EINVAL, "with what its escalation may grant");
	return 0;
}
