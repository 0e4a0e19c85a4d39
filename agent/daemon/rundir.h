/*
 * An agent's directory under /run/pinfold. It holds the pins, and a note of each cgroup, so that
 * if the agent is killed its programs stay and the next agent can clean up after it.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

struct rundir {
	char *path;
	char *pins;
	int lock; /* held for as long as the agent lives */
};

int rundir_create(struct rundir *rundir, struct error *error);

/* To be made before the cgroup is. `note` has "cgroup", its path from the root, and maybe more. */
int rundir_add_note(const struct rundir *rundir, const char *name, json_t *note,
		    struct error *error);
void rundir_remove_note(const struct rundir *rundir, const char *name);

/* Removes the private directory that a note names, which the client would have removed. */
void rundir_remove_tmpdir(const json_t *note);

void rundir_unpin(const struct rundir *rundir);

/* Does nothing but let go if a note is left, since that cgroup may still have tasks. */
void rundir_remove(struct rundir *rundir);

/* Ends the sandboxes of agents that have died, logs what those lost, and removes what they left. */
void rundir_sweep(void);
