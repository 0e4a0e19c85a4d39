/* Counting and ranking. */
#include "audit/tally.h"

#include <string.h>

#include "base/json.h"
#include "base/memory.h"

struct ranked {
	const char *key;
	json_t *value;
	long long rank;
};

static int compare_ranked(const void *a, const void *b)
{
	const struct ranked *left = a, *right = b;

	if (left->rank != right->rank)
		return left->rank < right->rank ? 1 : -1;
	return strcmp(left->key, right->key);
}

static struct ranked *rank(json_t *object, const char *member)
{
	struct ranked *ranking = zalloc((json_object_size(object) + 1) * sizeof(*ranking));
	const char *key;
	size_t count = 0;
	json_t *value;

	json_object_foreach(object, key, value)
		ranking[count++] = (struct ranked){ key, value, json_get_integer(value, member) };
	qsort(ranking, count, sizeof(*ranking), compare_ranked);
	return ranking;
}

json_t *greatest_values(json_t *object, const char *member, size_t limit)
{
	AUTO_FREE struct ranked *ranking = rank(object, member);
	json_t *values = json_array();

	for (size_t i = 0; i < limit && ranking[i].key; i++)
		json_array_append(values, ranking[i].value);
	return values;
}

void count_in(json_t *object, const char *member, long long count)
{
	json_t *number = json_object_get(object, member);

	if (number)
		json_integer_set(number, json_integer_value(number) + count);
	else
		json_object_set_new(object, member, json_integer(count));
}

static void forget_rarer_half(struct tally *tally)
{
	AUTO_FREE struct ranked *ranking = rank(tally->entries, "count");

	for (size_t i = TALLY_MAX_KEYS / 2; ranking[i].key; i++)
		json_object_del(tally->entries, ranking[i].key);
	tally->approximate = true;
}

json_t *tally_add(struct tally *tally, const char *key, long long count)
{
	json_t *entry = json_object_get(tally->entries, key);

	if (!tally->entries)
		tally->entries = json_object();
	if (!entry && json_object_size(tally->entries) >= TALLY_MAX_KEYS)
		forget_rarer_half(tally);
	if (!entry) {
		entry = json_object();
		json_object_set_new_nocheck(tally->entries, key, entry);
	}
	count_in(entry, "count", count);
	return entry;
}

void tally_free(struct tally *tally)
{
	json_decref(TAKE(tally->entries));
}

char *clip_text(char *text, size_t limit)
{
	AUTO_FREE char *whole = text;

	if (strnlen(whole, limit + 1) <= limit)
		return TAKE(whole);
	while (limit && (whole[limit] & 0xc0) == 0x80)
		limit--;
	return format_text("%.*s\xe2\x80\xa6", (int)limit, whole);
}
