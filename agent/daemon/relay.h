/* The process that traces one sandbox for one viewer. */
#pragma once

#include <signal.h>

#include "kernel/tracing.h"

/* The agent sends this when the sandbox has ended. SIGTERM means that the agent has. */
#define RELAY_SANDBOX_ENDED SIGUSR1

/* Writes the stream of trace/events.h to the pipe `viewer`. All signals have to be blocked. */
int relay_main(const struct cgroup *cgroup, const struct trace_settings *settings, int viewer);
