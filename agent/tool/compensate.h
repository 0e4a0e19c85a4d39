/* Undoes stored calls, each with the manifest, the workspace and the ceiling that it had. */
#pragma once

#include "tool/call.h"

struct undoing {
	const char *call; /* its id; or NULL, and then */
	const char *workflow;
	bool keep_going;			      /* past a compensation that fails */
	void (*report)(json_t *outcome, void *owner); /* takes the reference */
	void *owner;
};

/*
 * Returns 0 if no effect is left, 1 if some is, or an error if there is no such call. A ceiling of
 * the caller's replaces the stored one. Signals act as for call_perform().
 */
int compensate(const struct caller *caller, const struct undoing *undoing, struct error *error);
