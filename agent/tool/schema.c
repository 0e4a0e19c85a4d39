/* Checks a schema itself, so that no keyword in it can go unenforced. */
#include "tool/schema.h"

#include <errno.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "tool/regex.h"
#include "tool/values.h"

struct review {
	json_t *references;
	json_t *subschemas; /* a set of their addresses */
	struct error *error;
};

// NOLINTBEGIN(misc-no-recursion): json_nests_at_most() bounds it.
static int check_schema(struct review *review, const json_t *schema);

static int expect(const struct review *review, bool holds, const char *what)
{
	return holds ? 0 : fail(review->error, -EINVAL, "must be %s", what);
}

static int check_anything(struct review *review, const json_t *value)
{
	return 0;
}

static int check_text(struct review *review, const json_t *value)
{
	return expect(review, json_is_string(value), "a string");
}

static int check_boolean(struct review *review, const json_t *value)
{
	return expect(review, json_is_boolean(value), "true or false");
}

static int check_number(struct review *review, const json_t *value)
{
	return expect(review, json_is_number(value), "a number");
}

static int check_positive(struct review *review, const json_t *value)
{
	return expect(review, json_number_value(value) > 0, "a number above 0");
}

static int check_count(struct review *review, const json_t *value)
{
	return expect(review, count_of(value) >= 0, "a whole number, 0 or more");
}

static int check_list(struct review *review, const json_t *value)
{
	return expect(review, json_array_size(value), "a list that is not empty");
}

static int check_names(struct review *review, const json_t *value)
{
	bool strings_only = json_is_array(value);
	const json_t *name;
	size_t index;

	json_array_foreach(value, index, name)
		strings_only &= json_is_string(name);
	return expect(review, strings_only, "a list of names");
}

static int check_type(struct review *review, const json_t *value)
{
	static const char *const types[] = { "object",	"array",   "string", "number",
					     "integer", "boolean", "null" };
	bool known = true;

	for (size_t i = 0; i < (json_array_size(value) ?: 1); i++)
		known &= find_name(types, ARRAY_SIZE(types),
				   json_string_value(json_array_get(value, i) ?: value)) >= 0;
	return expect(review, known,
		      "object, array, string, number, integer, boolean, null, or a list of those");
}

static int check_expression(struct review *review, const char *pattern)
{
	CLEANUP(regex_free) struct regex *regex = regex_compile(pattern, review->error);

	return regex ? 0 : -EINVAL;
}

static int check_pattern(struct review *review, const json_t *value)
{
	return check_text(review, value) ?: check_expression(review, json_string_value(value));
}

static int check_dialect(struct review *review, const json_t *value)
{
	const char *uri = json_string_value(value) ?: "";

	return expect(review,
		      strstr(uri, "json-schema.org/draft/2020-12/schema") ||
			      strstr(uri, "json-schema.org/draft-07/schema"),
		      "the address of JSON Schema 2020-12 or draft 7");
}

static int check_reference(struct review *review, const json_t *value)
{
	return check_text(review, value) ?: json_array_append(review->references, (json_t *)value);
}

static int check_schemas(struct review *review, const json_t *list)
{
	const json_t *schema;
	size_t index;

	json_array_foreach(list, index, schema)
		if (check_schema(review, schema) < 0)
			return fail_within(review->error, -EINVAL, "item %zu", index + 1);
	return check_list(review, list);
}

static int check_members(struct review *review, const json_t *object,
			 int (*check)(struct review *review, const json_t *value))
{
	const json_t *member;
	const char *key;

	json_object_foreach((json_t *)object, key, member)
		if (check(review, member) < 0)
			return fail_within(review->error, -EINVAL, "%.80s", key);
	return expect(review, json_is_object(object), "an object");
}

static int check_named(struct review *review, const json_t *object)
{
	return check_members(review, object, check_schema);
}

static int check_dependents(struct review *review, const json_t *object)
{
	return check_members(review, object, check_names);
}

static int check_patterned(struct review *review, const json_t *object)
{
	const json_t *member;
	const char *key;

	json_object_foreach((json_t *)object, key, member)
		if (check_expression(review, key) < 0)
			return fail_within(review->error, -EINVAL, "%.80s", key);
	return check_named(review, object);
}

static const struct keyword {
	const char *name;
	int (*check)(struct review *review, const json_t *value); /* NULL if it is refused */
} keywords[] = {
	{ "type", check_type },
	{ "enum", check_list },
	{ "const", check_anything },
	{ "minimum", check_number },
	{ "maximum", check_number },
	{ "exclusiveMinimum", check_number },
	{ "exclusiveMaximum", check_number },
	{ "multipleOf", check_positive },
	{ "minLength", check_count },
	{ "maxLength", check_count },
	{ "pattern", check_pattern },
	{ "items", check_schema },
	{ "prefixItems", check_schemas },
	{ "contains", check_schema },
	{ "minItems", check_count },
	{ "maxItems", check_count },
	{ "uniqueItems", check_boolean },
	{ "properties", check_named },
	{ "patternProperties", check_patterned },
	{ "additionalProperties", check_schema },
	{ "propertyNames", check_schema },
	{ "required", check_names },
	{ "dependentRequired", check_dependents },
	{ "minProperties", check_count },
	{ "maxProperties", check_count },
	{ "allOf", check_schemas },
	{ "anyOf", check_schemas },
	{ "oneOf", check_schemas },
	{ "not", check_schema },
	{ "if", check_schema },
	{ "then", check_schema },
	{ "else", check_schema },
	{ "$ref", check_reference },
	{ "$defs", check_named },
	{ "definitions", check_named },
	{ "$schema", check_dialect },
	{ "$comment", check_text },
	{ "title", check_text },
	{ "description", check_text },
	{ "default", check_anything },
	{ "examples", check_anything },
	{ "deprecated", check_boolean },
	{ "readOnly", check_boolean },
	{ "writeOnly", check_boolean },
	{ "format" },
	{ "minContains" },
	{ "maxContains" },
	{ "dependentSchemas" },
	{ "dependencies" },
	{ "additionalItems" },
	{ "unevaluatedItems" },
	{ "unevaluatedProperties" },
	{ "contentEncoding" },
	{ "contentMediaType" },
	{ "contentSchema" },
	{ "nullable" },
	{ "$id" },
	{ "$anchor" },
	{ "$dynamicRef" },
	{ "$dynamicAnchor" },
};

static int check_keyword(struct review *review, const char *name, const json_t *value)
{
	struct nearest nearest = { .word = name };

	for (const struct keyword *known = keywords; known < keywords + ARRAY_SIZE(keywords);
	     known++) {
		if (strcmp(known->name, name) != 0)
			continue;
		if (!known->check)
			return fail(review->error, -ENOTSUP,
				    "%s: this keyword is not supported, and would not be enforced",
				    name);
		return known->check(review, value) < 0
			       ? fail_within(review->error, -EINVAL, "%s", name)
			       : 0;
	}
	for (size_t i = 0; keywords[i].check; i++)
		nearest_offer(&nearest, keywords[i].name);
	return fail(review->error, -EINVAL, "unknown keyword \"%.80s\"; did you mean \"%s\"?", name,
		    nearest.best);
}

static int check_schema(struct review *review, const json_t *schema)
{
	AUTO_FREE char *address = format_text("%p", (const void *)schema);
	const json_t *value;
	const char *name;

	json_object_set_new(review->subschemas, address, json_true());
	json_object_foreach((json_t *)schema, name, value)
		if (!starts_with(name, "x-") && check_keyword(review, name, value) < 0)
			return -EINVAL;
	return expect(review, json_is_object(schema) || json_is_boolean(schema),
		      "a schema: an object, true or false");
}
// NOLINTEND(misc-no-recursion)

/* In a JSON pointer, ~0 is a tilde and ~1 a slash. */
static void unescape(char *token)
{
	char *out = token;

	for (const char *in = token; *in; in++) {
		bool escape = *in == '~' && (in[1] == '0' || in[1] == '1');

		*out++ = *(escape ? &"~/"[*++in - '0'] : in);
	}
	*out = '\0';
}

const json_t *schema_resolve(const json_t *root, const char *reference)
{
	AUTO_FREE char *copy = copy_text(reference);
	char *rest = copy;

	if (strcmp(strsep(&rest, "/"), "#") != 0 || strchr(reference, '%'))
		return NULL;
	while (root && rest) {
		char *token = strsep(&rest, "/");
		int64_t index;

		unescape(token);
		root = json_is_array(root) && parse_integer(token, 0, INT32_MAX, &index) == 0
			       ? json_array_get(root, (size_t)index)
			       : json_object_get(root, token);
	}
	return root;
}

int schema_check(const json_t *schema, struct error *error)
{
	json_auto_t *references = json_array(), *subschemas = json_object();
	struct review review = { references, subschemas, error };
	const json_t *reference;
	size_t index;

	if (!json_nests_at_most(schema, SCHEMA_MAX_DEPTH))
		return fail(error, -E2BIG, "nested more than %d deep", SCHEMA_MAX_DEPTH);
	if (check_schema(&review, schema) < 0)
		return -EINVAL;
	/* A reference into `default` or `enum` would reach keywords that nothing has checked. */
	json_array_foreach(references, index, reference) {
		const void *target = schema_resolve(schema, json_string_value(reference));
		AUTO_FREE char *address = format_text("%p", target);

		if (!json_object_get(subschemas, address))
			return fail(
				error, -EINVAL,
				"$ref: \"%.80s\" must point to a schema within this one, as \"#/$defs/name\" does",
				json_string_value(reference));
	}
	return 0;
}
