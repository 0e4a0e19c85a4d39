/* Compiles the watched rules, and carries them from `run` to the agent. */
#include "policy/watched.h"

#include <errno.h>

bool watched_in_use(const struct watched *watched)
{
	return watched->observes || watched->audited.paths.count;
}

int watched_compile(struct watched *watched, struct error *error)
{
	if (!watched_in_use(watched))
		return 0;
	vec_each(rule, &watched->observed.paths)
		rules_add_path(&watched->both, *rule);
	if (!watched->observes)
		rules_add_path(&watched->both,
			       (struct path_rule){ "/",
						   .flags = PATH_INHERITED & ~PATH_RESTRICTIONS,
						   .cause = { RULE_DEFAULT } });
	vec_each(rule, &watched->audited.paths)
		rules_add_path(&watched->both, *rule);
	watched->both.exec_rules = watched->observed.exec_rules;
	if (watched->observes && !watched->observed.automaton.cells.count &&
	    rules_compile(&watched->observed, error) < 0)
		return -EINVAL;
	return rules_compile(&watched->both, error);
}

void watched_free(struct watched *watched)
{
	rules_free(&watched->observed);
	rules_free(&watched->audited);
	rules_free(&watched->both);
}

json_t *watched_to_json(const struct watched *watched)
{
	return watched_in_use(watched)
		       ? json_pack("{so so*}", "audited", rules_to_json(&watched->audited),
				   "observed",
				   watched->observes ? rules_to_json(&watched->observed) : NULL)
		       : NULL;
}

int watched_from_json(struct watched *watched, const json_t *json, struct error *error)
{
	const json_t *observed = json_object_get(json, "observed");

	watched->observes = observed != NULL;
	if ((json &&
	     rules_from_json(&watched->audited, json_object_get(json, "audited"), error) < 0) ||
	    (observed && rules_from_json(&watched->observed, observed, error) < 0))
		return -EINVAL;
	return watched_compile(watched, error);
}

bool watched_audits(const struct watched *watched, const char *path, struct cause *cause)
{
	if (!path || !watched->audited.paths.count ||
	    !(automaton_walk(&watched->audited.automaton, path, NULL).flags & PATH_DENY))
		return false;
	*cause = rules_judge_path(&watched->audited, OP_FILE_READ, 0, path, NULL).cause;
	return true;
}
