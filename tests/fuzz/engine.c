/*
 * What libFuzzer calls. Most inputs are JSON, or lines of it, and few changes of bytes get past its
 * parser. So most changes here are made to a value.
 */
#include <stdint.h>
#include <string.h>

#include "fuzz.h"

#define MAX_STRING 5000

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned int seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

/* Where a value is: under `key` in an object, or at `index` in an array. */
struct place {
	json_t *parent;
	const char *key;
	size_t index;
	json_t *value;
};

typedef VEC(struct place) places;

static unsigned int state;
static size_t input_size;

static size_t below(size_t count)
{
	return (size_t)rand_r(&state) % count;
}

// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth.
static void collect(places *all, json_t *parent)
{
	const char *key;
	json_t *value;
	size_t index;

	json_array_foreach(parent, index, value) {
		vec_push(all, { parent, NULL, index, value });
		collect(all, value);
	}
	json_object_foreach(parent, key, value) {
		vec_push(all, { parent, key, 0, value });
		collect(all, value);
	}
}

static json_t *changed_text(const char *text)
{
	static const char *const pieces[] = { "*",  "**", "/",	    "?",      "..",   ".",
					      ":",  "${", "}",	    "~",      "\033", "\n",
					      "\"", "\\", "\u2028", "\u00e9", "=" };
	char bytes[MAX_STRING + 1] = "";
	size_t size = strnlen(text, MAX_STRING), at = below(size + 1);
	AUTO_FREE char *joined = format_text("%.*s%s%s", (int)at, text,
					     pieces[below(ARRAY_SIZE(pieces))], text + at);

	if (!below(3))
		return json_text(joined);
	memcpy(bytes, text, size);
	bytes[LLVMFuzzerMutate((uint8_t *)bytes, size, below(16) ? size % 200 + 32 : MAX_STRING)] =
		'\0';
	return json_text(bytes);
}

static json_t *odd_value(void)
{
	// clang-format off
	static const char *const values[] = {
		"null", "true", "false", "[]", "{}", "\"\"", "[null]", "[[]]", "[\"\"]", "0", "1",
		"-1", "0.5", "1e308", "-1e308", "128", "65535", "65536", "2147483648", "4294967295",
		"9007199254740993", "9223372036854775807", "-9223372036854775808", "\"a\\u0000b\"",
	};
	// clang-format on

	return json_loads(values[below(ARRAY_SIZE(values))], JSON_DECODE_ANY | JSON_ALLOW_NUL,
			  NULL);
}

static json_t *changed_value(json_t *value, const json_t *other)
{
	if (json_is_string(value) && below(4))
		return changed_text(json_string_value(value));
	if (json_is_integer(value) && below(2))
		return json_integer(json_integer_value(value) ^ (1LL << below(below(2) ? 10 : 63)));
	return below(3) ? odd_value() : below(4) ? json_deep_copy(other) : json_pack("[O]", value);
}

/* Replaces a value, removes it, or gives it a neighbour. */
static void change(const struct place *place, const struct place *other)
{
	json_auto_t *value = changed_value(place->value, other->value);
	json_auto_t *key =
		below(2) && other->key ? json_string(other->key) : changed_text(place->key ?: "");
	size_t choice = below(8);

	if (place->key && !choice)
		json_object_del(place->parent, place->key);
	else if (place->key)
		json_object_set(place->parent, choice > 1 ? place->key : json_string_value(key),
				value);
	else if (!choice)
		json_array_remove(place->parent, place->index);
	else if (choice < 4)
		json_array_insert(place->parent, place->index, value);
	else
		json_array_set(place->parent, place->index, value);
}

/* The changed text of a JSON value; NULL if it is none, or has no members. */
static char *changed_json(const uint8_t *text, size_t size)
{
	json_auto_t *root = json_loadb((const char *)text, size, JSON_ALLOW_NUL, NULL);
	places all = { 0 };

	collect(&all, root);
	if (!all.count)
		return NULL;
	change(&all.items[below(all.count)], &all.items[below(all.count)]);
	free(all.items);
	return json_dumps(root, JSON_COMPACT);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned int seed)
{
	size_t start = 0, end = size, length;
	AUTO_FREE char *text = NULL;

	state = seed;
	if (!size || !below(8))
		return LLVMFuzzerMutate(data, size, room);
	text = changed_json(data, size);
	if (!text) {
		for (start = end = below(size); start && data[start - 1] != '\n';)
			start--;
		while (end < size && data[end] != '\n')
			end++;
		text = changed_json(data + start, end - start);
	}
	length = text ? strlen(text) : 0;
	if (!text || size - (end - start) + length > room)
		return LLVMFuzzerMutate(data, size, room);
	memmove(data + start + length, data + end, size - end);
	memcpy(data + start, text, length);
	return size - (end - start) + length;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	fuzz_enter();
	return 0;
}

bool fuzz_picks(size_t index, size_t count)
{
	return input_size % count == index;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	input_size = size;
	fuzz_feed(data, size);
	return 0;
}
