/* Finds a policy by name or path, follows `extends`, and merges what it finds. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "base/places.h"
#include "base/text.h"
#include "policy/builtin.h"
#include "policy/policy.h"
#include "policy/source.h"

struct loading {
	struct policy *policy;
	const char *home;
	struct error *error;
	int files;
	const char *text; /* stands in for the file that is asked for; may be NULL */
};

/* A policy that is being read, and the one that extends it. */
struct frame {
	const struct frame *extender;
	const struct builtin *builtin;
	char *path;	/* as the user would recognise it */
	char *identity; /* the same for every spelling */
	int depth;
	const char *text; /* NULL if it has to be read */
};

static void frame_free(struct frame *frame)
{
	free(frame->path);
	free(frame->identity);
}

strings policy_directories(const char *home)
{
	AUTO_FREE char *config = place_user_config(home);
	strings directories = { 0 };

	vec_push(&directories, copy_text(HOST_CONFIG_DIR "/policies"));
	vec_push(&directories, path_join(config, "policies"));
	return directories;
}

static int locate_name(const struct loading *loading, const char *name, struct frame *frame)
{
	AUTO_STRINGS strings directories = policy_directories(loading->home);
	struct nearest nearest = { .word = name };

	frame->builtin = builtin_find(name);
	if (frame->builtin) {
		frame->path = copy_text(name);
		frame->text = frame->builtin->text;
		return 0;
	}
	vec_each(directory, &directories) {
		AUTO_FREE char *path = format_text("%s/%s.json", *directory, name);

		/* One that cannot be read is an error later, not a reason to take the next. */
		if (access(path, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR)) {
			frame->path = TAKE(path);
			return 0;
		}
	}
	for (const struct builtin *builtin = builtins; builtin->name; builtin++)
		nearest_offer(&nearest, builtin->name);
	fail(loading->error, -ENOENT,
	     "no policy is named \"%.80s\"; did you mean \"%s\", or the file ./%.80s?", name,
	     nearest.best, name);
	return -ENOENT;
}

static int locate(const struct loading *loading, const char *reference, struct frame *frame)
{
	frame->text = frame->extender ? NULL : loading->text;
	if (!frame->text && !strchr(reference, '/') && !ends_with(reference, ".json")) {
		int code = locate_name(loading, reference, frame);

		if (code < 0)
			return code;
	} else if (starts_with(reference, "~/")) {
		frame->path = path_join(loading->home, reference + 2);
	} else if (frame->extender && strchr(frame->extender->path, '/')) {
		AUTO_FREE char *directory = path_parent(frame->extender->path);

		frame->path = path_join(directory, reference);
	} else {
		frame->path = copy_text(reference);
	}
	frame->identity = frame->builtin ? NULL : realpath(frame->path, NULL);
	if (!frame->identity)
		frame->identity = copy_text(frame->path);
	return 0;
}

static int parse_frame(const struct frame *frame, struct policy *file, struct origin *origin,
		       struct error *error)
{
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	int code;

	if (frame->text)
		return policy_parse(file, frame->text, strlen(frame->text), origin, error);
	code = source_read(frame->path, &text, &size, error);
	return code < 0 ? code : policy_parse(file, text, size, origin, error);
}

/* A file that is reached a second time has its say on scalars again, but its lists are in. */
static int merge(const struct loading *loading, const struct policy *file, bool again)
{
	for (enum key key = KEY_MODE; key < KEY_COUNT; key++) {
		if (key == KEY_ALLOWED_PORTS || (again && policy_keys[key].list))
			continue;
		loading->policy->given[key] |= file->given[key];
		vec_each(entry, &file->values[key]) {
			int code = policy_append(loading->policy, key, *entry, loading->error);

			if (code < 0)
				return code;
		}
	}
	return 0;
}

/* The id and the description are those of the policies that were asked for, not of their parents.
 */
static int adopt_identity(const struct loading *loading, const struct policy *file,
			  const struct frame *frame)
{
	const struct entry *id = policy_scalar(file, KEY_ID),
			   *description = policy_scalar(file, KEY_DESCRIPTION);
	AUTO_FREE char *name = copy_text(id ? id->text : basename(frame->path)),
		       *before = loading->policy->id;

	if (!id && ends_with(name, ".json"))
		name[strlen(name) - strlen(".json")] = '\0';
	loading->policy->id = before ? format_text("%s+%s", before, name) : TAKE(name);
	return description ? policy_append(loading->policy, KEY_DESCRIPTION, *description,
					   loading->error)
			   : 0;
}

static int check_nesting(struct loading *loading, const struct frame *frame)
{
	for (const struct frame *outer = frame->extender; outer; outer = outer->extender)
		if (strcmp(outer->identity, frame->identity) == 0)
			return fail(loading->error, -ELOOP,
				    "a cycle, since %s is already being extended", frame->path);
	if (frame->depth > POLICY_MAX_DEPTH)
		return fail(loading->error, -E2BIG, "nested more than %d deep", POLICY_MAX_DEPTH);
	if (++loading->files > POLICY_MAX_FILES)
		return fail(loading->error, -E2BIG, "more than %d policies are extended",
			    POLICY_MAX_FILES);
	return 0;
}

static struct origin *find_origin(const struct policy *policy, const struct frame *frame)
{
	vec_each(origin, &policy->origins)
		if ((*origin)->builtin == (frame->builtin != NULL) &&
		    strcmp((*origin)->name, frame->path) == 0)
			return *origin;
	return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): check_nesting() bounds it.
static int load(struct loading *loading, const char *reference, const struct frame *extender)
{
	CLEANUP(frame_free)
	struct frame frame = { .extender = extender, .depth = extender ? extender->depth + 1 : 0 };
	AUTO_POLICY struct policy file = { 0 };
	struct origin *origin, *seen;
	int code = locate(loading, reference, &frame);

	if (code == 0)
		code = check_nesting(loading, &frame);
	if (code < 0)
		return extender ? fail_within(loading->error, code, "%s: extends", extender->path)
				: code;

	seen = find_origin(loading->policy, &frame);
	origin = seen ? seen : policy_add_origin(loading->policy, frame.path);
	origin->builtin = frame.builtin;
	code = parse_frame(&frame, &file, origin, loading->error);
	if (code < 0)
		return fail_within(loading->error, code, "%s", frame.path);
	vec_each(parent, &file.values[KEY_EXTENDS]) {
		code = load(loading, parent->text, &frame);
		if (code < 0)
			return code;
	}
	code = merge(loading, &file, seen);
	if (code == 0 && !extender)
		code = adopt_identity(loading, &file, &frame);
	return code < 0 ? fail_within(loading->error, code, "%s", frame.path) : 0;
}

int policy_load(struct policy *policy, const char *reference, const char *home, struct error *error)
{
	struct loading loading = { policy, home, error, 0 };

	return load(&loading, reference, NULL);
}

int policy_load_text(struct policy *policy, const char *text, const char *path, const char *home,
		     struct error *error)
{
	struct loading loading = { policy, home, error, .text = text };

	return load(&loading, path, NULL);
}
