/*
 * An agent's directory under /run/pinfold. It holds the pins, and a note of each cgroup, so that
 * if the agent is killed its programs stay and the next agent can clean up after it.
 */
#pragma once

#include <jansson.h>

#include "base/memory.h"
#include "policy/gaps.h"

struct rundir {
	char *path;
	char *pins;
	int lock;   /* held for as long as the agent lives */
	bool stays; /* its pins are needed even with no sandbox */
};

int rundir_create(struct rundir *rundir, struct error *error);

/* The daemon's, which is the same from one start to the next. Fails if another daemon has it. */
int rundir_claim(struct rundir *rundir, const char *path, struct error *error);

int rundir_note_level(const struct rundir *rundir, enum level level, struct error *error);

/* The level of what an earlier daemon has left confined, or -1 if it has left nothing. */
int rundir_inherited_level(const struct rundir *rundir);

/* The paths of the notes. */
strings rundir_notes(const struct rundir *rundir);

/* To be made before the cgroup is. `note` has "cgroup", its path from the root, and maybe more. */
int rundir_add_note(const struct rundir *rundir, const char *name, json_t *note,
		    struct error *error);
void rundir_remove_note(const struct rundir *rundir, const char *name);

/* The path of the cgroup that a note names, or NULL if it cannot be reached from here. */
char *rundir_noted_cgroup(const json_t *note);

/* Removes the private directory that a note names, which the client would have removed. */
void rundir_remove_tmpdir(const json_t *note, bool in_background);

void rundir_unpin(const struct rundir *rundir);

/* Does nothing but let go if a note is left, since that cgroup may still have tasks. */
void rundir_remove(struct rundir *rundir);

/* Ends and removes the cgroup that a note names, and then the note. */
void rundir_end_abandoned(const struct rundir *rundir, const char *file);

/* The same for the note of this name, if there is one. False if it is still there. */
bool rundir_end_named(const struct rundir *rundir, const char *name);

/* The directories of the embedded agents, live or dead. */
strings rundir_list_embedded(void);

/* Ends the sandboxes of agents that have died, logs what those lost, and removes what they left. */
void rundir_sweep(void);
