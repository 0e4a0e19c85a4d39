/* Keeps credentials closed where a learned rule opens the tree around them. */
#pragma once

#include "learn/draft.h"
#include "learn/evidence.h"

/* `start` and `now` are the draft's rules before and after the trees in `opened` were added. */
void stores_close(struct draft *draft, const struct evidence *evidence, const struct rules *start,
		  const struct rules *now, const strings *opened);
