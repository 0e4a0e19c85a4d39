/* Loads, compiles and plans. */
#include "cli/setup.h"

#include <errno.h>
#include <signal.h>

#include "base/json.h"
#include "base/message.h"
#include "base/text.h"
#include "policy/builtin.h"
#include "sandbox/caches.h"
#include "sandbox/environment.h"
#include "sandbox/resolve.h"

void setup_free(struct setup *setup)
{
	agent_dismiss(&setup->agent);
	plan_free(&setup->plan);
	json_decref(setup->greeting);
	rules_free(&setup->rules);
	policy_free(&setup->policy);
	context_free(&setup->context);
	run_options_free(&setup->options);
}

static bool only_fragments(const struct run_options *options)
{
	vec_each(name, &options->policies)
		if (!builtin_find(*name) || !builtin_find(*name)->fragment)
			return false;
	return true;
}

int setup_load_policy(struct setup *setup, bool whole)
{
	int code = context_init(&setup->context, setup->options.workspace, &setup->error);

	if (code == 0 && whole && only_fragments(&setup->options))
		code = policy_load(&setup->policy, DEFAULT_POLICY, setup->context.caller.home,
				   &setup->error);
	vec_each(reference, &setup->options.policies)
		code = code < 0 ? code
				: policy_load(&setup->policy, *reference,
					      setup->context.caller.home, &setup->error);
	return code < 0 ? code : run_options_apply(&setup->options, &setup->policy, &setup->error);
}

int setup_compile(struct setup *setup, bool for_launch)
{
	int code = resolve_policy(&setup->rules, &setup->policy, &setup->context, &setup->error);

	if (code < 0)
		return code;
	if (for_launch) {
		caches_create(&setup->policy, &setup->context);
		resolve_streams(&setup->rules, &setup->context);
		environment_share_jobserver(&setup->policy, &setup->context, &setup->rules);
	}
	code = rules_compile(&setup->rules, &setup->error);
	return code < 0 ? fail_within(&setup->error, code, "%s", setup->policy.id) : 0;
}

int setup_find_level(struct setup *setup)
{
	const struct run_options *options = &setup->options;
	const json_t *proofs;
	int code, level;

	/* With SIGCHLD ignored, no child could be waited for. */
	signal(SIGCHLD, SIG_DFL);
	code = agent_embed(&setup->agent, &setup->error);
	if (code == 0)
		code = message_call(setup->agent.socket,
				    json_pack("{ss ss ss so sI}", "request", "hello", "highest",
					      level_names[options->highest], "lowest",
					      level_names[options->lowest], "limits",
					      limits_to_json(setup->rules.limits), "cells",
					      (json_int_t)setup->rules.automaton.cells.count),
				    -1, &setup->greeting, &setup->error);
	if (code < 0)
		return code;
	level = find_name(level_names, LEVEL_COUNT, json_get_text(setup->greeting, "level"));
	proofs = json_object_get(setup->greeting, "proofs");
	if (level < (int)options->lowest)
		return fail(&setup->error, -ENOTSUP, "level %s is not available: %s",
			    level_names[options->lowest],
			    json_get_text(json_array_get(proofs, json_array_size(proofs) - 1),
					  "detail"));
	setup->plan.level = (enum level)level;
	limits_from_json(setup->plan.cgroup_limits,
			 json_object_get(setup->greeting, "cgroupLimits"));
	return 0;
}

int setup_plan(struct setup *setup, bool dry)
{
	setup->plan.policy = &setup->policy;
	setup->plan.context = &setup->context;
	setup->plan.rules = &setup->rules;
	setup->plan.tolerance = setup->options.tolerance;
	return plan_make(&setup->plan, dry, &setup->error);
}
