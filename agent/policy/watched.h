/* Rules that deny nothing: a policy in `observe` mode, and `auditedPaths`. */
#pragma once

#include "policy/rules.h"

struct watched {
	bool observes;
	struct rules observed;
	struct rules audited; /* each audited path is a denial here */
	struct rules both;    /* for the kernel: it refuses whatever either of them does */
};

bool watched_in_use(const struct watched *watched);
int watched_compile(struct watched *watched, struct error *error);
void watched_free(struct watched *watched);

/* NULL stands for rules that are not in use. */
json_t *watched_to_json(const struct watched *watched);
int watched_from_json(struct watched *watched, const json_t *json, struct error *error);

/* Whether a path is audited, and by which entry. */
bool watched_audits(const struct watched *watched, const char *path, struct cause *cause);
