/* Proofs of the layers that need no agent. */
#pragma once

#include "sandbox/namespaces.h"

/* Each tries the real thing in a child process, and fails with the reason if it does not work. */
int prove_namespaces(const struct namespaces *wanted, struct error *error);
int prove_landlock(struct error *error);
int prove_seccomp(struct error *error);

/* The attempt of prove_landlock(), which leaves the calling process able to open nothing. */
int try_landlock(struct error *error);
