/* Carries a merged policy to another process, one document for each origin. */
#include <errno.h>
#include <string.h>

#include "base/json.h"
#include "policy/policy.h"

/* A document has no way to write a path that is not to be read as a pattern. */
static json_t *literals_of(const struct policy *policy, const struct origin *origin)
{
	json_t *literals = json_array();

	for (enum key key = 0; key < KEY_COUNT; key++)
		vec_each(entry, &policy->values[key]) {
			json_t *literal;

			if (entry->origin != origin || !entry->literal)
				continue;
			literal = json_pack("{ss}", "key", policy_keys[key].name);
			json_set_bytes(literal, "path", entry->text);
			json_array_append_new(literals, literal);
		}
	return literals;
}

static int add_literal(struct policy *policy, const json_t *literal, const struct origin *origin,
		       struct error *error)
{
	AUTO_FREE char *path = json_get_bytes(literal, "path");

	for (enum key key = 0; path && key < KEY_COUNT; key++)
		if (!strcmp(policy_keys[key].name, json_get_text(literal, "key") ?: ""))
			return policy_append(policy, key,
					     (struct entry){ path, .literal = true, origin },
					     error);
	return fail(error, -EINVAL, "malformed policy");
}

static json_t *part_of(const struct policy *policy, const struct origin *origin)
{
	struct policy part = { policy->id };
	json_t *document;

	for (enum key key = 0; key < KEY_COUNT; key++) {
		bool list = policy_keys[key].list;

		vec_each(entry, &policy->values[key])
			if (entry->origin == origin && !entry->literal &&
			    (list || entry == policy_scalar(policy, key)))
				vec_push(&part.values[key], *entry);
		part.given[key] =
			part.values[key].count || (key != KEY_ALLOWED_PORTS && policy->given[key] &&
						   !policy->values[key].count);
	}
	document = policy_to_json(&part);
	for (enum key key = 0; key < KEY_COUNT; key++)
		free(part.values[key].items);
	return json_pack("{so sb so so}", "name", json_text(origin->name), "builtin",
			 origin->builtin, "document", document, "literals",
			 literals_of(policy, origin));
}

json_t *policy_to_parts(const struct policy *policy)
{
	json_t *parts = json_array();

	vec_each(origin, &policy->origins)
		json_array_append_new(parts, part_of(policy, *origin));
	return json_pack("{so so}", "id", json_text(policy->id), "parts", parts);
}

int policy_from_parts(struct policy *policy, const json_t *json, struct error *error)
{
	const json_t *parts = json_object_get(json, "parts"), *part, *literal;
	size_t index, place;

	if (!json_get_text(json, "id") || !json_array_size(parts))
		return fail(error, -EINVAL, "malformed policy");
	json_array_foreach(parts, index, part) {
		AUTO_FREE char *text = json_dumps(json_object_get(part, "document"), JSON_COMPACT);
		struct origin *origin =
			policy_add_origin(policy, json_get_text(part, "name") ?: "");

		origin->builtin = json_get_bool(part, "builtin");
		if (policy_parse(policy, text ?: "", text ? strlen(text) : 0, origin, error) < 0)
			return -EINVAL;
		json_array_foreach(json_object_get(part, "literals"), place, literal)
			if (add_literal(policy, literal, origin, error) < 0)
				return -EINVAL;
	}
	free(policy->id);
	policy->id = copy_text(json_get_text(json, "id"));
	return 0;
}
