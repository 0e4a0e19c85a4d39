/* Reads a repository's layout. All of it may have been written by an earlier sandbox. */
#include "sandbox/git.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/look.h"
#include "base/path.h"
#include "base/text.h"

#define MAX_MODULE_DEPTH 8
#define MAX_SETTINGS_FILES 64

static char *read_in(const char *directory, const char *name)
{
	AUTO_FREE char *path = path_join(directory, name);

	return read_small_file(AT_FDCWD, path);
}

static char *resolve_from(const char *directory, const char *path)
{
	AUTO_FREE char *joined = path_join(directory, path);

	return path_resolve(joined, NULL);
}

/* The values of every setting called `name`, whatever its section. */
static strings config_values(const char *config, const char *name)
{
	AUTO_FREE char *lines = copy_text(config ? config : "");
	strings values = { 0 };

	for (char *rest = lines; rest;) {
		char *line = strsep(&rest, "\r\n");

		line += strspn(line, " \t");
		if (strncasecmp(line, name, strlen(name)) != 0)
			continue;
		line += strlen(name) + strspn(line + strlen(name), " \t");
		if (*line != '=')
			continue;
		line += 1 + strspn(line + 1, " \t");
		line = *line == '"' ? strtok(line, "\"") : strtok(line, "#;");
		for (size_t length = line ? strlen(line) : 0;
		     length && strchr(" \t", line[length - 1]);)
			line[--length] = '\0';
		if (line && *line)
			vec_push(&values, copy_text(line));
	}
	return values;
}

static char *configured_path(const char *value, const char *base, const char *home)
{
	return starts_with(value, "~/") ? path_join(home, value + 2) : path_join(base, value);
}

static void add_configured(struct repository *repository, const char *config, const char *name,
			   const char *base, const char *home)
{
	AUTO_STRINGS strings values = config_values(config, name);

	vec_each(value, &values) {
		AUTO_FREE char *path = configured_path(*value, base, home);

		/* Naming /dev/null is the usual way to have no hooks. */
		if (!path_within(path, "/dev"))
			vec_push(&repository->sensitive, TAKE(path));
	}
}

static strings subdirectories(const char *parent, const char *name)
{
	AUTO_FREE char *path = path_join(parent, name);
	AUTO_DIR DIR *dir = look_opendir(path);
	const struct dirent *entry;
	strings found = { 0 };

	while (dir && (entry = look_readdir(dir, path)))
		if (entry->d_name[0] != '.' &&
		    (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN))
			vec_push(&found, path_join(path, entry->d_name));
	return found;
}

/* `commondir` matters even where it is absent: it would make git read its config elsewhere. */
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it.
static void add_git_directory(struct repository *repository, const char *directory, int depth)
{
	static const char *const own[] = { "hooks", "config", "config.worktree", "commondir" };
	static const char *const of_worktree[] = { "config.worktree", "commondir", "gitdir" };
	AUTO_FREE char *head = path_join(directory, "HEAD");
	bool is_git = !depth || look_access(head, F_OK) == 0;
	/* A submodule's name may have slashes, so some directories only lead on to others. */
	AUTO_STRINGS strings modules = subdirectories(directory, is_git ? "modules" : ".");
	AUTO_STRINGS strings worktrees = subdirectories(directory, "worktrees");

	for (size_t i = 0; is_git && i < ARRAY_SIZE(own); i++)
		vec_push(&repository->sensitive, path_join(directory, own[i]));
	vec_each(worktree, &worktrees)
		for (size_t i = 0; i < ARRAY_SIZE(of_worktree); i++)
			vec_push(&repository->sensitive, path_join(*worktree, of_worktree[i]));
	vec_each(module, &modules)
		if (depth < MAX_MODULE_DEPTH)
			add_git_directory(repository, *module, depth + 1);
}

static bool leads_to(const char *directory, const char *path, const char *expected)
{
	AUTO_FREE char *resolved = path ? resolve_from(directory, path) : NULL;

	return resolved && strcmp(resolved, expected) == 0;
}

/*
 * A .git file can name any directory. It is believed only if that directory names the workspace in
 * turn, which nobody could arrange without being able to write there already.
 */
static char *follow_git_file(const char *workspace, const char *marker)
{
	AUTO_FREE char *text = read_small_file(AT_FDCWD, marker), *directory = NULL, *parent = NULL;
	AUTO_FREE char *back = NULL, *config = NULL;
	AUTO_STRINGS strings trees = { 0 };

	if (!text || !starts_with(text, "gitdir: "))
		return NULL;
	text[strcspn(text, "\r\n")] = '\0';
	directory = resolve_from(workspace, text + strlen("gitdir: "));
	if (!directory)
		return NULL;
	parent = path_parent(directory);
	back = read_in(directory, "gitdir");
	if (ends_with(parent, "/worktrees") && !path_within(directory, workspace) &&
	    leads_to(directory, back, marker)) {
		AUTO_FREE char *common = path_parent(parent), *head = read_in(common, "HEAD");

		return head ? TAKE(common) : NULL;
	}
	config = read_in(directory, "config");
	trees = config_values(config, "worktree");
	if (trees.count && leads_to(directory, trees.items[0], workspace) &&
	    !path_within(workspace, directory))
		return TAKE(directory);
	return NULL;
}

void repository_inspect(struct repository *repository, const char *workspace, const char *home)
{
	AUTO_FREE char *marker = path_join(workspace, ".git"), *config = NULL;
	const char *directory = marker;
	struct stat status;

	if (look_lstat(marker, &status) < 0)
		return;
	if (S_ISREG(status.st_mode)) {
		vec_push(&repository->sensitive, copy_text(marker));
		directory = repository->outside = follow_git_file(workspace, marker);
		if (!directory)
			return;
	}
	add_git_directory(repository, directory, 0);
	config = read_in(directory, "config");
	add_configured(repository, config, "hooksPath", workspace, home);
	add_configured(repository, config, "path", directory, home);
}

void repository_free(struct repository *repository)
{
	free(repository->outside);
	strings_free(&repository->sensitive);
}

static void add_named_files(strings *files, const char *config, const char *name, const char *home)
{
	AUTO_FREE char *text = read_small_file(AT_FDCWD, config), *base = path_parent(config);
	AUTO_STRINGS strings values = config_values(text, name);

	vec_each(value, &values) {
		AUTO_FREE char *path = configured_path(*value, base, home);
		struct stat status;

		if (files->count < MAX_SETTINGS_FILES && stat(path, &status) == 0 &&
		    S_ISREG(status.st_mode) &&
		    find_name((const char *const *)files->items, files->count, path) < 0)
			vec_push(files, TAKE(path));
	}
}

strings git_settings_files(const char *config, const char *home,
			   bool (*distrusts)(const char *path, const void *data), const void *data)
{
	static const char *const leaves[] = { "excludesFile", "attributesFile", "template" };
	AUTO_STRINGS strings configs = { 0 };
	strings files = { 0 };

	vec_push(&configs, configured_path(config, "/", home));
	for (size_t next = 0; next < configs.count; next++) {
		const char *path = configs.items[next];

		if (next)
			vec_push(&files, copy_text(path));
		if (distrusts(path, data))
			continue;
		add_named_files(&configs, path, "path", home);
		for (size_t i = 0; i < ARRAY_SIZE(leaves); i++)
			add_named_files(&files, path, leaves[i], home);
	}
	return files;
}
