/*
 * Looking at the host in order to confine something. That a file is absent or closed is an answer.
 * Any other failure, such as a lack of memory or a dead mount, leaves a doubt: what was taken for
 * absent may be there, unprotected. The first doubt is kept, as a stream keeps its error.
 */
#pragma once

#include <dirent.h>
#include <mntent.h>
#include <sys/stat.h>

#include "base/error.h"

/* These behave as the C library's do. */
int look_lstat(const char *path, struct stat *status);
int look_access(const char *path, int mode);
DIR *look_opendir(const char *path);
const struct dirent *look_readdir(DIR *dir, const char *path);
FILE *look_setmntent(const char *table);
const struct mntent *look_getmntent(FILE *mounts);

/* For any other call that has failed with `code`, a negative errno. Keeps errno. */
void look_failed(int code, const char *subject);

void doubts_forget(void);

/* Fails if there has been a doubt since they were last forgotten. */
int doubts_check(struct error *error);
