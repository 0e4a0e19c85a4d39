/* Turns the signals that ask for an end into something that a call can wait for. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "base/error.h"

struct cancel {
	int signals;
	sigset_t mask_before;
	bool asked;
};

int cancel_begin(struct cancel *cancel, struct error *error);
void cancel_end(struct cancel *cancel);

/* Waits for `fd`, which may be -1, for up to `ms`, or with -1 for ever. Returns `asked`. */
bool cancel_wait(struct cancel *cancel, int fd, int ms);
