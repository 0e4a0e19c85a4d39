/* Bounds the store. A call that still stands in the way of a repeat is never removed for room. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/format.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "tool/manifest.h"
#include "tool/store.h"

#define STAMP ".pruned"
#define PRUNE_EVERY_SECONDS 60
#define LARGE_BYTES (256 << 10)

struct occupant {
	const char *path;
	int64_t changed_us;
	int64_t bytes;
};

static int64_t size_of(const char *path)
{
	static const char *const names[] = { "head", "body", "result", "undo", "new" };
	struct stat status;
	int64_t total = 0;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		AUTO_FREE char *file = format_text("%s/%s", path, names[i]);

		total += stat(file, &status) == 0 ? status.st_size : 0;
	}
	return total;
}

static int oldest_first(const void *a, const void *b)
{
	int64_t x = ((const struct occupant *)a)->changed_us,
		y = ((const struct occupant *)b)->changed_us;

	return (x > y) - (x < y);
}

static int try_lock(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &status) == 0 &&
			       status.st_nlink
		       ? take_fd(&fd)
		       : -1;
}

/* One without a head is being made, or is damaged; either way it stays until it is old. */
static bool guards(const char *path)
{
	json_auto_t *head = store_peek(path);

	return !head || json_get_integer(head, "guardsUntilUs") > time_now();
}

static bool evict(const char *path, bool expired)
{
	AUTO_CLOSE int lock = try_lock(path);

	return lock >= 0 && (expired || !guards(path)) && remove_tree(path) == 0;
}

static void drop_if_orphan(const char *key)
{
	AUTO_CLOSE int lock = try_lock(key);
	AUTO_FREE char *id = lock < 0 ? NULL : read_small_file(AT_FDCWD, key),
		       *call = id && *id ? store_path(id) : NULL;

	if (id && (!call || (access(call, F_OK) < 0 && errno == ENOENT)))
		unlink(key);
}

int store_prune(const struct store_limits *limits, struct error *error)
{
	AUTO_FREE char *store = store_path(""), *most = format_size(limits->bytes);
	AUTO_STRINGS strings paths = directory_entries(store, "", "");
	AUTO_FREE struct occupant *calls = zalloc((paths.count + 1) * sizeof(*calls));
	int64_t total = 0, horizon = time_now() - limits->age_ms * 1000;
	size_t found = 0, count;
	struct stat status;

	vec_each(path, &paths) {
		if (ends_with(*path, ".key") || lstat(*path, &status) < 0)
			continue;
		calls[found] = (struct occupant){ *path,
						  status.st_mtim.tv_sec * 1000000 +
							  status.st_mtim.tv_nsec / 1000,
						  size_of(*path) };
		total += calls[found++].bytes;
	}
	qsort(calls, found, sizeof(*calls), oldest_first);
	count = found;
	for (const struct occupant *call = calls; call < calls + found; call++) {
		bool expired = call->changed_us < horizon;

		if ((expired || count >= limits->calls || total > limits->bytes) &&
		    evict(call->path, expired)) {
			count--;
			total -= call->bytes;
		}
	}
	vec_each(path, &paths)
		if (ends_with(*path, ".key"))
			drop_if_orphan(*path);
	if (count >= limits->calls || total > limits->bytes)
		return fail(
			error, -ENOSPC,
			"%s has reached %zu calls or %s, and all of them may still have to be replayed; wait, or remove some",
			store, limits->calls, most);
	return 0;
}

int store_make_room(struct error *error)
{
	static const struct store_limits usual = { 20000, INT64_C(1) << 30,
						   MANIFEST_MAX_REPLAY_MS };
	AUTO_FREE char *stamp = store_path(STAMP);
	AUTO_CLOSE int fd = -1;
	struct stat status;

	if (stat(stamp, &status) == 0 &&
	    llabs(time_now() / 1000000 - status.st_mtime) < PRUNE_EVERY_SECONDS)
		return 0;
	if (store_prune(&usual, error) < 0)
		return -ENOSPC;
	fd = open(stamp, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	return fd < 0 || futimens(fd, NULL) < 0 ? fail_errno(error, "cannot write %s", stamp) : 0;
}

void store_note_growth(int64_t size)
{
	AUTO_FREE char *stamp = size > LARGE_BYTES ? store_path(STAMP) : NULL;

	if (stamp)
		unlink(stamp);
}
