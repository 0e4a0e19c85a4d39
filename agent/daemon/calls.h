/* Works out from a failed syscall whether the sandbox refused it, and what it was after. */
#pragma once

#include "audit/record.h"

struct session;

/* Tells the kernel which arguments to copy. `shapes` has CALL_SHAPES members. */
void calls_describe(struct call_shape *shapes);

bool calls_explain(const struct session *session, const struct event *event, struct denial *denial);
