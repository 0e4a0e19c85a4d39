/* From evidence to a policy: the step that `learn` and `audit suggest` share. */
#pragma once

#include "learn/draft.h"
#include "learn/evidence.h"

/*
 * Adds to the draft what the needs call for, and checks the result by compiling it. Afterwards a
 * need has a reason if, and only if, the draft does not meet it.
 */
int propose(struct draft *draft, struct evidence *evidence, struct error *error);
