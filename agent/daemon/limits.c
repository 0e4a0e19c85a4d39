/* A kill or a refused fork is counted each time. Being slowed down is logged once. */
#include "daemon/limits.h"

void limits_describe(struct denial *denial, const struct rules *rules, enum limit limit)
{
	denial->type = RECORD_LIMIT_EXCEEDED;
	denial->operation = limit_table[limit].operation;
	denial->limit = limit_to_text(limit, rules->limits[limit]);
	denial->cause = (struct cause){ policy_keys[limit_table[limit].key].name, denial->limit };
}

void limits_log(struct journal *journal, const struct rules *rules, enum limit limit,
		enum source source, const char *target, uint64_t count)
{
	CLEANUP(denial_free) struct denial denial = { .source = source };

	limits_describe(&denial, rules, limit);
	denial.target = copy_text(target ? target : denial.limit);
	journal_add_denial(journal, &denial);
	journal_repeat_denial(journal, count - 1);
}

void limits_log_new_bites(struct logged_bites *logged, struct journal *journal,
			  const struct rules *rules, const struct controllers *controllers,
			  const struct sandbox *counts)
{
	for (enum limit limit = 0; limit < CONTROLLER_COUNT; limit++) {
		uint64_t bites = controllers_bites(controllers, limit);

		bites = limit == LIMIT_CPU ? bites > 0 : bites;
		if (bites <= logged->of_controller[limit])
			continue;
		limits_log(journal, rules, limit, SOURCE_AGENT, NULL,
			   bites - logged->of_controller[limit]);
		logged->of_controller[limit] = bites;
	}
	for (enum direction direction = DIRECTION_OUT; direction <= DIRECTION_IN; direction++) {
		if (!counts->throttled[direction] || logged->throttled[direction])
			continue;
		limits_log(journal, rules, LIMIT_BANDWIDTH, SOURCE_CGROUP_BPF,
			   direction == DIRECTION_IN ? "inbound" : "outbound", 1);
		logged->throttled[direction] = true;
	}
}
