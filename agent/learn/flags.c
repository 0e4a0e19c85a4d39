/* Carries the options of a run over into a policy file. */
#include <errno.h>

#include "base/path.h"
#include "base/units.h"
#include "learn/draft.h"
#include "policy/pattern.h"

/* A relative path starts at the working directory in a flag, and at the workspace in a file. */
static char *flag_path(const struct draft *draft, const struct entry *entry)
{
	CLEANUP(pattern_free) struct pattern pattern = { 0 };
	AUTO_FREE char *named = NULL, *path = NULL, *start = NULL;
	struct error none;

	if (entry->literal || pattern_parse(entry->text, &pattern, &none) < 0)
		return NULL;
	if (pattern.start != VARIABLE_RELATIVE && pattern.start != VARIABLE_ROOT)
		return copy_text(entry->text);
	named = path_join(pattern.start == VARIABLE_ROOT ? "/" : draft->context->directory,
			  pattern.literal);
	path = path_resolve(named, &(struct resolving){ .keep_last = true });
	if (path && pattern.start == VARIABLE_ROOT && !path_within(path, draft->home) &&
	    !path_within(path, draft->workspace ?: draft->home))
		return copy_text(entry->text);
	start = path ? draft_spell(draft, path) : NULL;
	return start ? format_text("%s%s", start, pattern.glob ?: "") : NULL;
}

static int respell_paths(const struct draft *draft, struct policy *flags, struct error *error)
{
	for (enum key key = 0; key < KEY_COUNT; key++) {
		vec_each(entry, &flags->values[key]) {
			AUTO_FREE char *text = NULL;

			if (policy_keys[key].check != pattern_check &&
			    (key != KEY_UNIX_SOCKETS || *entry->text == '@'))
				continue;
			text = flag_path(draft, entry);
			if (!text)
				return fail(error, -EINVAL, "a policy cannot spell the path %s",
					    entry->text);
			SWAP(text, entry->text);
		}
	}
	return 0;
}

/* "5m" rather than 300000, where that is exact. */
static json_t *for_people(enum key key, json_t *value)
{
	enum value_type type = policy_keys[key].type;
	int64_t number = json_integer_value(value), again = -1;
	AUTO_FREE char *text = type == VALUE_SIZE ? format_size(number) : format_duration(number);
	struct error ignored;

	if (type == VALUE_SIZE)
		parse_size(text, &again, &ignored);
	else if (type == VALUE_DURATION)
		parse_duration(text, 0, &again, &ignored);
	return again == number ? json_string(text) : json_incref(value);
}

int draft_put_flags(struct draft *draft, struct policy *flags, struct error *error)
{
	CLEANUP(draft_free) struct draft given = { 0 };

	if (respell_paths(draft, flags, error) < 0)
		return -EINVAL;
	given.document = policy_to_json(flags);
	for (enum key key = KEY_MODE + 1; key < KEY_COUNT; key++) {
		json_t *value = draft_get(&given, key), *member;
		size_t index;

		json_array_foreach(value, index, member)
			draft_put(draft, key, json_incref(member));
		if (value && !policy_keys[key].list)
			draft_put(draft, key, for_people(key, value));
	}
	return 0;
}
