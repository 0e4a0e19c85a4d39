/* Counts by key, in bounded memory. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define TALLY_MAX_KEYS 50000

/* Past TALLY_MAX_KEYS, the rarer half is forgotten, so the frequent keys are still found. */
struct tally {
	json_t *entries;
	bool approximate; /* that has happened */
};

/* Returns the key's entry: an object with `count`, to which the caller may add members. */
json_t *tally_add(struct tally *tally, const char *key, long long count);
void tally_free(struct tally *tally);

/* Adds to a member that is a number, and makes it if need be. */
void count_in(json_t *object, const char *member, long long count);

/* The values of `object` that have the greatest `member`, as a new array; ties go by key. */
json_t *greatest_values(json_t *object, const char *member, size_t limit);

/* Takes `text`, and returns at most `limit` bytes of it, with an ellipsis if there were more. */
char *clip_text(char *text, size_t limit);
