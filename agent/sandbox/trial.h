/*
 * A launch's proofs, made ahead by one process while the policy compiles. It only ever says yes:
 * whatever it has not shown is proved in the usual way. A network namespace takes longer to make
 * than all the rest, so the sandbox takes over the one that the trial has made.
 */
#pragma once

#include <sys/types.h>

#include "sandbox/namespaces.h"

struct trial {
	pid_t pid; /* 0 if there is none */
	int pidfd;
	int socket;
	struct namespaces namespaces;
	bool heard;
	unsigned char shown;
};

void trial_begin(struct trial *trial, const struct namespaces *likely);

/* These wait for the trial, and fail with the reason as those of proofs.h do. */
int trial_prove_landlock(struct trial *trial, struct error *error);
int trial_prove_namespaces(struct trial *trial, const struct namespaces *wanted,
			   struct error *error);

/* As namespaces_enter(), for the sandbox's first process. */
int trial_enter_namespaces(const struct trial *trial, const struct namespaces *wanted,
			   struct error *error);

/* Ends and reaps the trial's process. */
void trial_end(struct trial *trial);
