/*
 * Running a command under a plan takes three processes:
 *
 *   run      stands for the tool in its shell's job: it relays signals, stops and the status
 *   keeper   the tool's parent, in a session of its own: it talks to the agent, keeps the time
 *            limit, and ends the tree and cleans up, also when `run` is killed
 *   child    confines itself and becomes the tool
 */
#pragma once

#include <jansson.h>
#include <signal.h>

#include "policy/watched.h"
#include "sandbox/plan.h"

enum {
	EXIT_TIME_LIMIT = 124,
	EXIT_REFUSED = 125,
	EXIT_NOT_EXECUTABLE = 126,
	EXIT_NOT_FOUND = 127,
	EXIT_SIGNAL = 128,
};

/* Work that goes along with a run, as `trace` does. A failure stops the launch. */
struct companion {
	int (*planned)(void *owner, struct error *error);
	/* In the keeper, once the agent has the sandbox and before the tool is admitted. */
	int (*created)(void *owner, int agent, struct error *error);
	void (*ended)(void *owner);
	void *owner;
};

struct launch {
	struct plan *plan;
	char *const *command;
	char *const *environment;
	const json_t *labels;
	const char *tool; /* the id of a declared tool, or NULL */
	const struct watched *watched;
	const json_t *policy_hash;
	const char *baseline;		   /* its id, or NULL */
	const struct companion *companion; /* may be NULL */
	int agent;
	bool daemon;	       /* that agent is the host's */
	int events;	       /* -1 for none */
	sigset_t signal_mask;  /* as the caller left it */
	bool ignored_children; /* the caller left SIGCHLD ignored */
};

struct outcome {
	int status;
	bool ran;	      /* the command started, so a status of 125 to 127 is its own */
	struct error problem; /* its text is empty if pinfold has nothing to complain of */
	json_t *report;	      /* the agent's summary, or NULL */
};

/* Returns once the sandbox is gone. */
struct outcome launch_and_wait(struct launch *launch);

/* The main functions of the other two processes. `parent` is a socket. */
_Noreturn void keeper_main(const struct launch *launch, int parent, pid_t front);
_Noreturn void child_main(const struct launch *launch, int parent);

int remove_tmpdir(const struct context *context);
