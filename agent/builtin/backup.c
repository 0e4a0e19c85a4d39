/* A backup is kept as a line of JSON, which the contents follow as they are. */
#include "builtin/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "tool/call.h"

void backup_free(struct backup *backup)
{
	free(backup->path);
	free(backup->made_from);
	bytes_free(&backup->contents);
}

static char *topmost_missing(const char *path)
{
	char *missing = NULL, *above = path_parent(path);

	while (access(above, F_OK) < 0 && errno == ENOENT) {
		free(missing);
		missing = above;
		above = path_parent(missing);
	}
	free(above);
	return missing;
}

static int read_link(const char *path, struct bytes *target)
{
	ssize_t length;

	target->data = zalloc(PATH_MAX + 1);
	length = readlink(path, target->data, PATH_MAX);
	target->size = length < 0 ? 0 : (size_t)length;
	return length < 0 ? last_error() : 0;
}

static int read_file(const char *path, struct bytes *contents)
{
	AUTO_CLOSE int fd = open_without_symlinks(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0);

	return fd < 0 ? fd : read_all(fd, BACKUP_MAX_BYTES, &contents->data, &contents->size);
}

int backup_take(struct backup *backup, const char *path, struct error *error)
{
	struct stat status;
	int code;

	backup->path = copy_text(path);
	if (lstat(path, &status) < 0) {
		if (errno != ENOENT)
			return fail_errno(error, "cannot read %s", path);
		backup->made_from = topmost_missing(path);
		return 0;
	}
	if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
		return fail(error, -EINVAL, "%s is %s", path,
			    S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
	backup->mode = status.st_mode;
	backup->modified = status.st_mtim;
	code = (S_ISLNK(status.st_mode) ? read_link : read_file)(path, &backup->contents);
	if (code == -EFBIG)
		return fail(error, code, "%s is over %d MiB, which is too much to keep for undoing",
			    path, BACKUP_MAX_BYTES >> 20);
	return code < 0 ? fail_code(error, code, "cannot read %s", path) : 0;
}

int backup_keep(const struct backup *backup, struct error *error)
{
	json_auto_t *header = json_pack("{si sI sI sI}", "mode", backup->mode, "size",
					(json_int_t)backup->contents.size, "seconds",
					(json_int_t)backup->modified.tv_sec, "nanoseconds",
					(json_int_t)backup->modified.tv_nsec);
	AUTO_FREE char *line = NULL, *answer = NULL;
	int code;

	json_set_bytes(header, "path", backup->path);
	if (backup->made_from)
		json_set_bytes(header, "madeFrom", backup->made_from);
	line = json_to_text(header, JSON_COMPACT);
	code = write_all(UNDO_FD, line, strlen(line)) ?: write_all(UNDO_FD, "\n", 1)
		?: write_all(UNDO_FD, backup->contents.data, backup->contents.size);
	if (code == 0 && shutdown(UNDO_FD, SHUT_WR) < 0)
		code = last_error();
	if (code == 0 && read(UNDO_FD, answer = zalloc(sizeof(UNDO_KEPT)), strlen(UNDO_KEPT)) < 0)
		code = last_error();
	if (code == 0 && strcmp(answer, UNDO_KEPT) != 0)
		code = -EIO;
	return code < 0 ? fail_code(error, code, "cannot keep a copy of %s, so it was left alone",
				    backup->path)
			: 0;
}

int backup_load(struct backup *backup, struct error *error)
{
	AUTO_BYTES struct bytes kept = { 0 };
	json_auto_t *header = NULL;
	int code = read_all(UNDO_FD, UNDO_MAX_BYTES, &kept.data, &kept.size);
	size_t line, size;

	if (code < 0)
		return fail_code(error, code, "cannot read what the call kept");
	line = strcspn(kept.data, "\n");
	header = json_loadb(kept.data, line, 0, NULL);
	size = (size_t)json_get_integer(header, "size");
	if (!header || line == kept.size || kept.size - line - 1 != size)
		return 0;
	memmove(kept.data, kept.data + line + 1, size + 1);
	*backup = (struct backup){
		json_get_bytes(header, "path"),
		json_get_bytes(header, "madeFrom"),
		(mode_t)json_get_integer(header, "mode"),
		{ json_get_integer(header, "seconds"), json_get_integer(header, "nanoseconds") },
		{ TAKE(kept.data), size },
	};
	return 0;
}

int replace_contents(int fd, struct bytes contents)
{
	if (ftruncate(fd, 0) < 0)
		return last_error();
	return write_all(fd, contents.data, contents.size) ?: fsync(fd) < 0 ? last_error() : 0;
}

/* A directory that has gained other entries stays. */
static int remove_new(const struct backup *backup)
{
	AUTO_FREE char *directory = path_parent(backup->path);

	if (unlink(backup->path) < 0 && errno != ENOENT)
		return last_error();
	while (backup->made_from && path_within(directory, backup->made_from) &&
	       (rmdir(directory) == 0 || errno == ENOENT)) {
		AUTO_FREE char *removed = directory;

		directory = path_parent(removed);
	}
	return 0;
}

/* Whole or not at all, so that a later attempt finds it as the call left it. */
static int make_again(const struct backup *backup)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, backup->modified };
	AUTO_FREE char *directory = path_parent(backup->path);
	int code = make_directories(directory, 0777);
	AUTO_CLOSE int fd = -1;

	if (code < 0)
		return code;
	if (S_ISLNK(backup->mode))
		return symlink(backup->contents.data, backup->path) < 0 ? last_error() : 0;
	fd = open_without_symlinks(backup->path, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0600);
	if (fd < 0)
		return fd;
	code = replace_contents(fd, backup->contents);
	if (code < 0)
		unlink(backup->path);
	else if (fchmod(fd, backup->mode & ALLPERMS) < 0 || futimens(fd, times) < 0)
		code = last_error();
	return code;
}

/* A file that is still there gets a new time, so that make sees the change. */
static int put_back(const struct backup *backup)
{
	AUTO_CLOSE int fd = -1;

	if (S_ISLNK(backup->mode) || access(backup->path, F_OK) < 0)
		return make_again(backup);
	fd = open_without_symlinks(backup->path, O_WRONLY | O_CLOEXEC, 0);
	return fd < 0 ? fd : replace_contents(fd, backup->contents);
}

int backup_restore(const struct backup *backup, struct error *error)
{
	int code = backup->mode ? put_back(backup) : remove_new(backup);

	return code < 0 ? fail_code(error, code, "cannot restore %s", backup->path) : 0;
}
