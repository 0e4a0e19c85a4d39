/* The regular expressions of JSON Schema: ECMA-262 with the `u` flag, less what needs backtracking.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct regex;

/* `pattern` is UTF-8. NULL if it is malformed, too large or uses what is not supported. */
struct regex *regex_compile(const char *pattern, struct error *error);
void regex_free(struct regex **regex);

/*
 * Whether it matches anywhere in `text`, which is valid UTF-8 and may hold NULs. The time is linear
 * in the text. Each step is taken from `budget`, and the answer means nothing once that is
 * negative.
 */
bool regex_search(const struct regex *regex, const char *text, size_t size, int64_t *budget);
