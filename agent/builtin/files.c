/* file.read, file.write and file.delete, and the compensation of the last two. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "builtin/backup.h"
#include "builtin/programs.h"

/* Results and errors name the file as rules and records do. */
static char *find_path(const json_t *input, bool keep_last, json_t *output, struct error *error)
{
	const char *given = json_get_text(input, "path") ?: "";
	AUTO_FREE char *directory = getcwd(NULL, 0), *absolute = path_join(directory ?: "/", given);
	char *path = NULL;

	if (!*given || strlen(given) != json_string_length(json_object_get(input, "path")))
		fail(error, 0, "input.path: is empty or has a NUL");
	else if (!directory)
		fail(error, 0, "the working directory is gone");
	else if ((path = path_resolve(absolute, &(struct resolving){ .keep_last = keep_last })))
		json_object_set_new(output, "path", json_text(path));
	else
		fail_code(error, -ELOOP, "%s", absolute);
	return path;
}

int builtin_file_read(const json_t *input, json_t *output, struct error *error)
{
	off_t offset =
		(off_t)MIN(json_number_value(json_object_get(input, "offset")), QUANTITY_MAX);
	AUTO_FREE char *path = find_path(input, false, output, error);
	AUTO_CLOSE int fd = -1;
	struct stat status;
	ssize_t given;

	if (!path)
		return -EINVAL;
	fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(error, "cannot read %s", path);
	if (!S_ISREG(status.st_mode))
		return fail(error, -EINVAL, "%s is %s", path,
			    S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
	json_object_set_new(output, "size", json_integer(status.st_size));
	given = lseek(fd, offset, SEEK_SET) < 0 ? last_error()
						: bytes_to_output(fd, input, output, "content");
	if (given < 0)
		return fail_code(error, (int)given, "cannot read %s", path);
	if (json_get_bool(output, "truncated"))
		json_object_set_new(output, "nextOffset", json_integer(offset + given));
	return 0;
}

/* Two calls that write one file take turns. */
static int open_locked(const char *path, int flags)
{
	int fd = open_without_symlinks(path, flags | O_WRONLY | O_NONBLOCK | O_NOCTTY, 0666);

	if (fd >= 0)
		flock(fd, LOCK_EX);
	return fd;
}

static int create_file(const char *path, struct error *error)
{
	AUTO_FREE char *directory = path_parent(path);
	int fd = make_directories(directory, 0777) ?: open_locked(path, O_CREAT | O_EXCL);

	if (fd == -EEXIST)
		return fail(
			error, fd,
			"%s has just been created by another call or program, and was left alone",
			path);
	return fd < 0 ? fail_code(error, fd, "cannot create %s", path) : fd;
}

/* A call that is cancelled from here on finishes, rather than leave half a file. */
static void see_it_through(void)
{
	signal(SIGTERM, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

int builtin_file_write(const json_t *input, json_t *output, struct error *error)
{
	AUTO_BACKUP struct backup before = { 0 };
	AUTO_BYTES struct bytes content = { 0 };
	AUTO_FREE char *path = find_path(input, false, output, error);
	AUTO_CLOSE int fd = -1;
	struct error ignored;
	int code;

	if (!path || bytes_from_input(&content, input, "content", error) < 0)
		return -EINVAL;
	if (ends_with(json_get_text(input, "path"), "/"))
		return fail(error, -EISDIR, "input.path: names a directory");
	fd = open_locked(path, 0);
	if (fd < 0 && fd != -ENOENT)
		return fail_code(error, fd, "cannot write %s", path);
	if (backup_take(&before, path, error) < 0 || backup_keep(&before, error) < 0)
		return -EIO;
	see_it_through();
	if (fd < 0)
		fd = create_file(path, error);
	if (fd < 0)
		return fd;
	code = replace_contents(fd, content);
	if (code < 0)
		return fail_code(
			error, code,
			backup_restore(&before, &ignored) < 0
				? "cannot write %s, which `pinfold tool compensate` can restore"
				: "cannot write %s, which is as it was",
			path);
	json_object_set_new(output, "size", json_integer((json_int_t)content.size));
	json_object_set_new(output, "created", json_boolean(!before.mode));
	return 0;
}

int builtin_file_delete(const json_t *input, json_t *output, struct error *error)
{
	AUTO_BACKUP struct backup before = { 0 };
	AUTO_FREE char *path = find_path(input, true, output, error);

	if (!path || backup_take(&before, path, error) < 0 ||
	    (before.mode && backup_keep(&before, error) < 0))
		return -EIO;
	if (before.mode && unlink(path) < 0)
		return fail_errno(error, "cannot delete %s", path);
	json_object_set_new(output, "deleted", json_boolean(before.mode));
	return 0;
}

/* A write that did not finish has left the start of its content. */
static bool is_as_the_call_left_it(const struct backup *now, const json_t *call)
{
	const json_t *input = json_object_get(call, "input");
	AUTO_BYTES struct bytes written = { 0 };
	struct error ignored;

	if (!json_object_get(input, "content"))
		return !now->mode;
	if (!S_ISREG(now->mode) || bytes_from_input(&written, input, "content", &ignored) < 0)
		return false;
	return json_get_bool(json_object_get(call, "result"), "success")
		       ? bytes_equal(written, now->contents)
		       : bytes_start_with(written, now->contents);
}

/* As after an attempt that ran out of space. To write the rest then loses nothing. */
static bool is_restored_in_part(const struct backup *now, const struct backup *before)
{
	return S_ISREG(now->mode) && S_ISREG(before->mode) &&
	       bytes_start_with(before->contents, now->contents);
}

static bool leads_through_symlink(const char *path)
{
	AUTO_FREE char *target = path_resolve(path, &(struct resolving){ .keep_last = true });

	return !target || strcmp(target, path) != 0;
}

int builtin_file_restore(const json_t *input, json_t *output, struct error *error)
{
	AUTO_BACKUP struct backup before = { 0 }, now = { 0 };

	if (backup_load(&before, error) < 0 ||
	    (before.path && backup_take(&now, before.path, error) < 0))
		return -EIO;
	if (!before.path || ((before.mode & S_IFMT) == (now.mode & S_IFMT) &&
			     bytes_equal(before.contents, now.contents)))
		return 0;
	if (leads_through_symlink(before.path) ||
	    !(is_as_the_call_left_it(&now, input) || is_restored_in_part(&now, &before)))
		return fail(error, -ESTALE, "%s has changed since the call, so it was left alone",
			    before.path);
	see_it_through();
	return backup_restore(&before, error);
}
