/* Tells an answer from a failure to look. */
#include "base/look.h"

#include <errno.h>
#include <unistd.h>

#include "base/memory.h"

static int doubt;
static char doubted[256];

void look_failed(int code, const char *subject)
{
	static const int answers[] = { ENOENT, ENOTDIR,	     EISDIR, EACCES, EPERM, EROFS,
				       ELOOP,  ENAMETOOLONG, EINVAL, ESRCH,  ENXIO, ENODEV,
				       EFBIG,  EOPNOTSUPP,   ENOSYS, ENOSPC, EUSERS };
	int before = errno;

	for (size_t i = 0; i < ARRAY_SIZE(answers); i++)
		if (code == -answers[i])
			return;
	if (!doubt)
		snprintf(doubted, sizeof(doubted), "%s", subject);
	doubt = doubt ?: code;
	errno = before;
}

void doubts_forget(void)
{
	doubt = 0;
}

int doubts_check(struct error *error)
{
	return doubt ? fail_code(error, doubt, "cannot examine %s", doubted) : 0;
}

static int noted(int result, const char *path)
{
	if (result < 0)
		look_failed(last_error(), path);
	return result;
}

static void *noted_if_null(void *result, const char *path)
{
	noted(result || !errno ? 0 : -1, path);
	return result;
}

int look_lstat(const char *path, struct stat *status)
{
	return noted(lstat(path, status), path);
}

int look_access(const char *path, int mode)
{
	return noted(access(path, mode), path);
}

DIR *look_opendir(const char *path)
{
	return noted_if_null(opendir(path), path);
}

const struct dirent *look_readdir(DIR *dir, const char *path)
{
	errno = 0;
	return noted_if_null(readdir(dir), path);
}

FILE *look_setmntent(const char *table)
{
	return noted_if_null(setmntent(table, "re"), table);
}

const struct mntent *look_getmntent(FILE *mounts)
{
	const struct mntent *mount = getmntent(mounts);

	if (ferror(mounts))
		look_failed(-EIO, "the table of mounts");
	return mount;
}
