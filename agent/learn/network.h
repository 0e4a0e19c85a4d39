/* The network rules that meet some needs. */
#pragma once

#include "learn/draft.h"
#include "learn/evidence.h"

/* `start` is what the draft meant before. Gives its reason to each need that gets no rule. */
void network_propose(struct draft *draft, struct evidence *evidence, const struct meaning *start);
