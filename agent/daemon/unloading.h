/* Ends or lets go of all that pinfold confines, so that its programs can leave the kernel. */
#pragma once

#include "daemon/agent.h"

/* Lets go of the daemon's workloads and kills its tools, with a warning for each. */
int unloading_begin(struct agent *agent, struct error *error);

/* Kills tools that have started meanwhile. Returns whether the daemon has nothing left. */
bool unloading_is_done(struct agent *agent);

/* Kills the tools of the embedded agents that write this host's log, and waits for those agents. */
int unloading_end_embedded(void (*say)(const char *line), struct error *error);
