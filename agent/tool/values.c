/* Compares and classifies JSON values. */
#include "tool/values.h"

#include <math.h>
#include <string.h>

#define EXACT_LIMIT 0x1p63L

long double number_of(const json_t *value)
{
	return json_is_integer(value) ? (long double)json_integer_value(value)
				      : json_real_value(value);
}

static bool is_whole(long double number)
{
	return number >= EXACT_LIMIT || number <= -EXACT_LIMIT ||
	       number == (long double)(int64_t)number;
}

int64_t count_of(const json_t *value)
{
	long double number = number_of(value);

	return json_is_number(value) && number >= 0 && number < EXACT_LIMIT && is_whole(number)
		       ? (int64_t)number
		       : -1;
}

/* Decimal fractions are inexact in binary, so 0.3 is a multiple of 0.1 only within rounding. */
bool is_multiple(const json_t *value, const json_t *unit)
{
	long double ratio = fabsl(number_of(value) / number_of(unit));
	long double rest = is_whole(ratio) ? 0 : ratio - (long double)(int64_t)(ratio + 0.5L);

	if (json_is_integer(value) && json_is_integer(unit))
		return json_integer_value(value) % json_integer_value(unit) == 0;
	return fabsl(rest) <= (is_whole(number_of(unit)) ? 0 : ratio * 0x1p-51L);
}

bool has_type(const json_t *value, const char *type)
{
	static const char *const names[] = {
		[JSON_OBJECT] = "object",  [JSON_ARRAY] = "array", [JSON_STRING] = "string",
		[JSON_INTEGER] = "number", [JSON_REAL] = "number", [JSON_TRUE] = "boolean",
		[JSON_FALSE] = "boolean",  [JSON_NULL] = "null",
	};

	return strcmp(type, "integer") ? !strcmp(type, names[json_typeof(value)])
				       : json_is_number(value) && is_whole(number_of(value));
}

// NOLINTBEGIN(misc-no-recursion): the parser's limit on depth bounds it.
bool same_value(int64_t *budget, const json_t *a, const json_t *b)
{
	bool equal = json_array_size(a) == json_array_size(b) &&
		     json_object_size(a) == json_object_size(b);
	const json_t *member;
	const char *key;
	size_t index;

	*budget -= 2 + (int64_t)json_string_length(a) / 64;
	if (json_is_number(a) && json_is_number(b))
		return number_of(a) == number_of(b);
	if (!b || !equal || json_typeof(a) != json_typeof(b))
		return false;
	json_array_foreach(a, index, member)
		if (!same_value(budget, member, json_array_get(b, index)))
			return false;
	json_object_foreach((json_t *)a, key, member)
		if (!same_value(budget, member, json_object_get(b, key)))
			return false;
	return !json_is_string(a) || json_equal(a, b);
}
// NOLINTEND(misc-no-recursion)
