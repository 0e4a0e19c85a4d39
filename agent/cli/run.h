/* What the commands that start a sandbox share with `run`. */
#pragma once

#include "cli/setup.h"
#include "sandbox/launch.h"

/* Runs the command of parsed options, and returns the status of `run`. `companion` may be NULL. */
int run_sandbox(struct setup *setup, const struct companion *companion);

/* Its two halves. The second leaves a text in setup->error only if it had to complain. */
int run_prepare(struct setup *setup, int *events);
int run_launch(struct setup *setup, struct launch *launch);

/* The first half, for a setup that has its context and its policy. */
int run_prepare_loaded(struct setup *setup);

/* Creates or truncates the file that `option` names, following no symlink of a sandbox's. */
int open_output(struct setup *setup, const char *option, const char *name, int *fd);
