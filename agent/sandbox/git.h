/* The parts of a workspace's git repository that a policy has to know about. */
#pragma once

#include <stdbool.h>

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

/*
 * The regular files that a file of git settings includes or names, at any remove. `config` may
 * start with ~/. Nothing is taken from a file for which `distrusts` is true.
 */
strings git_settings_files(const char *config, const char *home,
			   bool (*distrusts)(const char *path, const void *data), const void *data);
