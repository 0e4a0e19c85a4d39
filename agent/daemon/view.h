/* Makes the rules of a workload, with paths meaning what the workload itself sees. */
#pragma once

#include "daemon/config.h"

struct view {
	const struct config *config;
	const struct policy *policy;
	const json_t *terms;
	enum level level;
	pid_t inside; /* one of its processes, or 0 to take the agent's own view */
	const char *rundir;
};

/* Returns what `run` would put in a request to create a sandbox, or NULL. */
json_t *view_compile(const struct view *view, struct error *error);
