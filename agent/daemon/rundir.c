/* Creates and removes agents' directories, the agent's own and those of dead ones. */
#include "daemon/rundir.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/log.h"
#include "audit/record.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "base/places.h"

#include "base/text.h"
#include "kernel/kernel.h"

#define AGENT_PREFIX "agent-"
#define NOTE_SUFFIX ".json"

/* An agent holds this lock while it lives. Nothing in a sandbox can open the file to take it. */
static int take_lock(const char *directory, int mode)
{
	AUTO_FREE char *path = path_join(directory, "lock");
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0200);

	return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, mode)) < 0 ? last_error() : take_fd(&fd);
}

static int claim(struct rundir *rundir, const char *path)
{
	int lock = take_lock(path, LOCK_EX | LOCK_NB);

	if (lock >= 0)
		*rundir = (struct rundir){ copy_text(path), path_join(path, "pins"), lock };
	return lock < 0 ? lock : 0;
}

int rundir_create(struct rundir *rundir, struct error *error)
{
	char path[] = HOST_RUN_DIR "/" AGENT_PREFIX "XXXXXX";
	int code = make_directories(HOST_RUN_DIR, 0755);
	/* Keeps a sweep from taking the new directory for a dead agent's. */
	AUTO_CLOSE int creating = code < 0 ? code : take_lock(HOST_RUN_DIR, LOCK_SH);

	code = creating < 0 ? creating : mkdtemp(path) ? claim(rundir, path) : last_error();
	if (code < 0)
		return fail_code(error, code, "cannot create a directory in " HOST_RUN_DIR);
	/* A bpffs of its own works whether or not the host has mounted one. */
	if (mkdir(rundir->pins, 0700) < 0 ||
	    mount("pinfold", rundir->pins, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700") < 0)
		return fail_errno(error, "cannot mount bpffs at %s", rundir->pins);
	return 0;
}

/* A cgroup's path means nothing in another cgroup namespace. */
static json_int_t cgroup_namespace(void)
{
	struct stat status;

	return stat("/proc/self/ns/cgroup", &status) < 0 ? 0 : (json_int_t)status.st_ino;
}

/* At `rootless` there is no directory, and so no note. */
static char *note_path(const struct rundir *rundir, const char *name)
{
	return rundir->path ? format_text("%s/%s" NOTE_SUFFIX, rundir->path, name) : NULL;
}

int rundir_add_note(const struct rundir *rundir, const char *name, json_t *note,
		    struct error *error)
{
	AUTO_FREE char *path = note_path(rundir, name);
	json_auto_t *owned = must(note);

	json_object_set_new(owned, "namespace", json_integer(cgroup_namespace()));
	return path && json_dump_file(owned, path, JSON_COMPACT) < 0
		       ? fail_errno(error, "cannot write %s", path)
		       : 0;
}

void rundir_remove_note(const struct rundir *rundir, const char *name)
{
	AUTO_FREE char *path = note_path(rundir, name);

	if (path)
		unlink(path);
}

static strings list(const char *directory, const char *prefix, const char *suffix)
{
	AUTO_DIR DIR *dir = opendir(directory);
	const struct dirent *entry;
	strings paths = { 0 };

	while (dir && (entry = readdir(dir)))
		if (entry->d_name[0] != '.' && starts_with(entry->d_name, prefix) &&
		    ends_with(entry->d_name, suffix))
			vec_push(&paths, path_join(directory, entry->d_name));
	return paths;
}

/* Other sandboxes' namespaces have copies of the mount, so unmounting alone would not do it. */
void rundir_unpin(const struct rundir *rundir)
{
	AUTO_STRINGS strings pins = list(rundir->pins, "", "");

	vec_each(pin, &pins)
		unlink(*pin);
}

void rundir_remove(struct rundir *rundir)
{
	AUTO_STRINGS strings notes = { 0 };

	if (!rundir->path)
		return;
	notes = list(rundir->path, "", NOTE_SUFFIX);
	if (!notes.count) {
		rundir_unpin(rundir);
		umount2(rundir->pins, MNT_DETACH | UMOUNT_NOFOLLOW);
		remove_tree(rundir->path);
	}
	close(rundir->lock);
	free(rundir->path);
	free(rundir->pins);
	*rundir = (struct rundir){ 0 };
}

static void log_abandoned(const json_t *note, uint64_t lost)
{
	AUTO_FREE char *directory = json_get_bytes(note, "log"), *lines = NULL;
	json_t *common = json_object_get(note, "common"), *record;
	json_auto_t *records = json_array();
	CLEANUP(log_close) struct log log = { 0 };
	struct error ignored;

	if (!directory || access(directory, F_OK) < 0 ||
	    log_open(&log, directory, NULL, &ignored) < 0)
		return;
	if (lost) {
		record = record_new(RECORD_EVENTS_LOST, common, 0);
		json_object_update_new(record, json_pack("{sI ss}", "count", (json_int_t)lost,
							 "reason", "the agent died"));
		json_array_append_new(records, record);
	}
	record = record_new(RECORD_SANDBOX_DESTROYED, common, 0);
	json_object_set_new(record, "abandoned", json_true());
	json_array_append_new(records, record);
	log_append(&log, records, &lines);
}

static void remove_v1_cgroups(const json_t *note, const char *name)
{
	const json_t *parent;
	size_t index;

	json_array_foreach(json_object_get(note, "v1Parents"), index, parent) {
		AUTO_FREE char *path = path_join(json_string_value(parent), name);

		rmdir(path);
	}
}

void rundir_remove_tmpdir(const json_t *note)
{
	AUTO_FREE char *tmpdir = json_get_bytes(note, "tmpdir");

	if (tmpdir)
		remove_tree_as(tmpdir, (uid_t)json_get_integer(note, "uid"),
			       (gid_t)json_get_integer(note, "gid"));
}

/* Returns whether nothing is left of the sandbox. A note that cannot be read had no cgroup yet. */
static bool end_abandoned(const struct rundir *rundir, const char *file)
{
	json_auto_t *note = json_load_file(file, 0, NULL);
	AUTO_FREE char *mount = cgroup_mount(NULL), *relative = json_get_bytes(note, "cgroup"),
		       *path = NULL;
	CLEANUP(cgroup_close) struct cgroup cgroup = { 0 };
	uint64_t key;
	int code;

	if (!relative)
		return true;
	if (!mount || json_get_integer(note, "namespace") != cgroup_namespace())
		return false;
	path = format_text("%s%s", mount, relative);
	code = cgroup_open(&cgroup, path);
	key = cgroup.id;
	if (code != -ENOENT &&
	    (code < 0 || cgroup_empty(&cgroup) < 0 || cgroup_remove(&cgroup) < 0))
		return false;
	remove_v1_cgroups(note, basename(relative));
	rundir_remove_tmpdir(note);
	log_abandoned(note, kernel_abandoned_events(rundir->pins, key));
	return true;
}

void rundir_sweep(void)
{
	AUTO_STRINGS strings agents = list(HOST_RUN_DIR, AGENT_PREFIX, "");

	vec_each(agent, &agents) {
		AUTO_CLOSE int sweeping = take_lock(HOST_RUN_DIR, LOCK_EX);
		AUTO_STRINGS strings notes = { 0 };
		struct rundir dead;

		if (sweeping < 0 || claim(&dead, *agent) < 0)
			continue;
		release_fd(&sweeping);
		notes = list(dead.path, "", NOTE_SUFFIX);
		vec_each(note, &notes)
			if (end_abandoned(&dead, *note))
				unlink(*note);
		rundir_remove(&dead);
	}
}
