/*
 * `git status` rewrites git's index whenever a file's times or inode have changed, as they all do
 * in a commit. That alone must not stand in the way of an undo.
 */
#pragma once

/* A digest of the names, modes, flags and objects in an index. NULL if the file is no index. */
char *git_index_digest(int fd);
