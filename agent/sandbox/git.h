/* The parts of a workspace's git repository that a policy has to know about. */
#pragma once

#include "base/memory.h"

struct repository {
	char *outside; /* the git directory of a linked worktree or submodule, if it proves to be
			  one */
	strings sensitive; /* the paths whose contents git would later run, or that lead it to those
			    */
};

/* Leaves `repository` empty if the workspace has none. */
void repository_inspect(struct repository *repository, const char *workspace, const char *home);
void repository_free(struct repository *repository);
