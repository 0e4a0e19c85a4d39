/* Prints gaps from the one table of them. */
#include "cli/gaps.h"

#include "base/json.h"
#include "cli/cli.h"

json_t *gaps_to_json(const struct plan *plan, bool of_policy)
{
	json_t *gaps = json_array();

	for (int gap = 0; gap < GAP_COUNT; gap++) {
		const struct gap_info *info = &gap_table[gap];
		json_t *entry;

		if (!plan->gaps[gap].present)
			continue;
		entry = json_pack("{ss ss ss ss}", "id", info->name, "when", info->when, "effect",
				  info->effect, "remedy", info->remedy);
		if (of_policy)
			json_object_set_new(entry, "tolerated",
					    json_boolean(!plan->gaps[gap].refused));
		if (of_policy && plan->gaps[gap].example)
			json_object_set_new(entry, "example", json_text(plan->gaps[gap].example));
		json_array_append_new(gaps, entry);
	}
	return gaps;
}

void gaps_print(const json_t *gaps)
{
	const json_t *gap;
	size_t index;

	json_array_foreach(gaps, index, gap) {
		const json_t *tolerated = json_object_get(gap, "tolerated");

		printf("  %s%s\n", json_get_text(gap, "id"),
		       !tolerated		 ? ""
		       : json_is_true(tolerated) ? " (tolerated)"
						 : " (NOT tolerated)");
		if (!tolerated)
			printf("    when:   %s\n", json_get_text(gap, "when"));
		if (json_get_text(gap, "example"))
			print_line(stdout, "    for:    %s", json_get_text(gap, "example"));
		printf("    effect: %s\n    remedy: %s\n", json_get_text(gap, "effect"),
		       json_get_text(gap, "remedy"));
	}
}
