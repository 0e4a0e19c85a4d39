/* The agent's side of `pinfold trace`: one relay process for each viewer. */
#pragma once

#include <jansson.h>

#include "base/memory.h"
#include "daemon/loop.h"
#include "kernel/cgroup.h"

/* Each relay has a ring buffer, and adds to the cost of every syscall on the host. */
#define TRACERS_PER_USER 4
#define TRACERS_OF_ALL_USERS 28 /* root's are not counted, so that nobody can use them up */

struct tracer;

struct tracers {
	VEC(struct tracer *) running;
};

/*
 * Sends the syscalls of a cgroup's subtree to the pipe `viewer`, on behalf of `user`. It does not
 * wait for the programs to load: the relay tells the viewer how that went. `request` may have
 * "syscalls", a list of the only names to report, and "fromExec".
 */
int tracer_start(struct tracers *tracers, const struct loop *loop, const struct cgroup *cgroup,
		 int viewer, uid_t user, const json_t *request, struct error *error);

/* The relays for the cgroup with this id detach, pass on what is left, and exit. */
void tracers_end(const struct tracers *tracers, uint64_t cgroup);

/* For an agent that is about to exit, which its relays will notice. */
void tracers_free(struct tracers *tracers);
