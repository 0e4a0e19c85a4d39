/* What was at a path before a tool changed it. It is kept with the call, for the compensation. */
#pragma once

#include <sys/stat.h>

#include "builtin/bytes.h"

#define BACKUP_MAX_BYTES (32 << 20)

struct backup {
	char *path;	 /* canonical */
	char *made_from; /* the topmost of the directories that are made for it, or NULL */
	mode_t mode;	 /* 0 if there is nothing */
	struct timespec modified;
	struct bytes contents; /* of a file, or a symlink's target */
};

void backup_free(struct backup *backup);
#define AUTO_BACKUP CLEANUP(backup_free)

/* Fails unless there is a regular file, a symlink or nothing. */
int backup_take(struct backup *backup, const char *path, struct error *error);

/* Returns once pinfold has it on disk. */
int backup_keep(const struct backup *backup, struct error *error);

/* Leaves `path` NULL if the call kept none, and so changed nothing. */
int backup_load(struct backup *backup, struct error *error);

/* Makes the path as it was, whatever is there now. */
int backup_restore(const struct backup *backup, struct error *error);

/* Replaces the contents of an open file, which keeps its inode, owner and links. */
int replace_contents(int fd, struct bytes contents);
