/* Denies by name the credential stores that an added tree would take in. */
#include "learn/stores.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "learn/bounds.h"

#define FOLD_STORES 3

struct closing {
	struct draft *draft;
	const struct evidence *evidence;
	const struct rules *start, *now;
};

static bool is_readable(const struct rules *rules, const char *path)
{
	return rules_judge_path(rules, OP_FILE_READ, 0, path, NULL).allowed;
}

/* A symlink is judged by its target, which a tool could choose in order to have it denied. */
static bool was_opened(const struct closing *closing, const char *path)
{
	AUTO_FREE char *real = path_resolve(path, NULL);

	return !is_readable(closing->start, path) && is_readable(closing->now, path) && real &&
	       !strcmp(real, path) && !path_within(path, closing->evidence->tmpdir);
}

/* Whether the work, or a rule that was there before, has a use for anything in a directory. */
static bool is_in_use(const struct closing *closing, const char *directory)
{
	vec_each(rule, &closing->start->paths)
		if (path_within(rule->prefix, directory) ||
		    (rule->glob && rule->flags & PATH_READ && path_within(directory, rule->prefix)))
			return true;
	vec_each(need, &closing->evidence->needs)
		if (need_is_path(need) && path_within(need->target, directory) &&
		    strcmp(need->target, directory) != 0)
			return true;
	return false;
}

/* How many stores from `first` on are in its directory and end as it does. */
static size_t count_alike(const strings *stores, size_t first, const char *directory,
			  const char *ending)
{
	size_t next = first;

	while (ending && next < stores->count && ends_with(stores->items[next], ending) &&
	       path_within(stores->items[next], directory) &&
	       !strchr(stores->items[next] + strlen(directory) + 1, '/'))
		next++;
	return next - first;
}

/* A directory of keys, as test suites have, takes one entry. Returns how many it has closed. */
static size_t close_next(const struct closing *closing, const strings *stores, size_t first)
{
	const char *path = stores->items[first], *ending = strrchr(basename(path), '.');
	AUTO_FREE char *directory = path_parent(path), *entry = NULL,
		       *start = draft_spell(closing->draft, directory);
	size_t count = count_alike(stores, first, directory, ending);

	if (count >= FOLD_STORES && start &&
	    !ending[strspn(ending, ".abcdefghijklmnopqrstuvwxyz12")] &&
	    !is_in_use(closing, directory)) {
		entry = format_text("%s/*%s", start, ending);
	} else {
		entry = draft_spell_loosely(closing->draft, path);
		count = 1;
	}
	if (json_object_get(closing->evidence->made, path))
		draft_remark(closing->draft,
			     "%s looks like a credential, and is open because the command makes it",
			     entry);
	else if (draft_put(closing->draft, KEY_DENIED_PATHS, json_string(entry)))
		draft_remark(closing->draft, "%s looks like a credential, and is kept closed",
			     entry);
	return count;
}

static bool is_among(const strings *trees, const char *path)
{
	vec_each(tree, trees)
		if (path_within(path, *tree))
			return true;
	return false;
}

static int compare_paths(const void *a, const void *b)
{
	return path_compare(*(char *const *)a, *(char *const *)b);
}

/* A log may be another host's, so what it names counts whether or not it is here. */
void stores_close(struct draft *draft, const struct evidence *evidence, const struct rules *start,
		  const struct rules *now, const strings *opened)
{
	const struct closing *closing = &(struct closing){ draft, evidence, start, now };
	AUTO_STRINGS strings stores = { 0 }, open = { 0 };

	vec_each(tree, opened)
		if (!find_stores(*tree, &stores))
			draft_remark(closing->draft,
				     "not all of %s could be searched for credentials", *tree);
	vec_each(need, &closing->evidence->needs)
		if (need_is_path(need) && is_store(need->target) && is_among(opened, need->target))
			vec_push(&stores, copy_text(need->target));
	if (stores.count)
		qsort(stores.items, stores.count, sizeof(char *), compare_paths);
	vec_each(store, &stores)
		if (!(open.count && path_within(*store, *vec_last(&open))) &&
		    was_opened(closing, *store))
			vec_push(&open, copy_text(*store));
	for (size_t next = 0; next < open.count;)
		next += close_next(closing, &open, next);
}
