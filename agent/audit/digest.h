/* The denials of a period by policy, tool, user, rule and target, against the period before. */
#pragma once

#include "audit/query.h"
#include "audit/tally.h"

#define DIGEST_DEFAULT_DAYS 7

enum facet {
	FACET_HOST,
	FACET_POLICY,
	FACET_TOOL,
	FACET_USER,
	FACET_RULE,
	FACET_TARGET,
	FACET_COUNT,
};

extern const char *const facet_names[FACET_COUNT];

struct digest {
	char *since, *until;
	json_t *totals; /* `count`, `before`, `observed`, `credential` and `lost` */
	struct tally now[FACET_COUNT], before[FACET_COUNT];
};

/* Takes the period from `query`, and widens that to all the records that digest_add() needs. */
int digest_init(struct digest *digest, struct query *query, struct error *error);
void digest_add(struct digest *digest, const json_t *record);
void digest_free(struct digest *digest);

/* The most frequent values, each with `value`, `count`, `before` and `new`. */
json_t *digest_rows(struct digest *digest, enum facet facet, bool only_new, size_t limit);
bool digest_is_approximate(const struct digest *digest, enum facet facet);
