/* Commits and undoes with a record before and a record after. */
#include <errno.h>
#include <string.h>

#include "base/json.h"
#include "cli/changes.h"
#include "cli/cli.h"
#include "stage/commit.h"
#include "tool/gate.h"

static json_t *describe(const struct stage *stage, enum side to)
{
	const json_t *program = json_array_get(json_object_get(stage->facts, "command"), 0);
	json_t *move = JSON_MEMBERS(stage->facts, "policy", "labels", "uid", "workspace",
				    "workspaceHex", "changes");

	json_object_update_new(move, json_pack("{ss ss sb ss}", "request", "changes", "id",
					       stage->id, "undo", to == BEFORE, "tool",
					       basename(json_string_value(program) ?: "")));
	return move;
}

static int log_outcome(const struct gate *gate, json_t *move, const char *outcome,
		       const char *reason, struct error *error)
{
	json_object_update_new(move, json_pack("{ss so*}", "outcome", outcome, "reason",
					       reason ? json_text(reason) : NULL));
	return gate_ask(gate, json_copy(move), NULL, error);
}

static void warn_unlogged(const struct stage *stage, const struct error *why)
{
	complain(0, "the audit log lacks what became of %s: %s", stage->id, why->text);
}

/* The first record comes before the first change, so that no kill leaves a change without one. */
int changes_move_logged(struct stage *stage, const changes *list, enum side to, bool force,
			strings *left, struct error *error)
{
	json_auto_t *move = describe(stage, to);
	AUTO_GATE struct gate gate = { 0 };
	struct error why;
	int code;

	json_object_set_new(move, "force", json_boolean(force));
	if (gate_open(&gate, NULL, error) < 0 || log_outcome(&gate, move, "begun", NULL, error) < 0)
		return fail_within(error, -EIO, "nothing was changed");
	code = stage_move(stage, list, to, left, error);
	if (log_outcome(&gate, move, code < 0 ? "failed" : "done", code < 0 ? error->text : NULL,
			&why) < 0)
		warn_unlogged(stage, &why);
	return code;
}

void changes_log_recovery(const struct stage *stage, enum side aim)
{
	json_auto_t *move = describe(stage, aim);
	AUTO_GATE struct gate gate = { 0 };
	struct error why;

	if (gate_open(&gate, NULL, &why) < 0 ||
	    log_outcome(&gate, move, "failed", "it was cut short, and has been taken back", &why) <
		    0)
		warn_unlogged(stage, &why);
}
