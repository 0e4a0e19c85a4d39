/* Makes untrusted bytes safe to show, and finds the word that a user meant. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether it is exactly `length` lower-case hex digits. It may be NULL. */
bool is_hex(const char *text, size_t length);

/* Writes `length` random digits, an even number, and a NUL. Returns `text`. */
char *random_hex(char *text, size_t length);

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

/* The length of the UTF-8 character at `text`, or 0 if there is no valid one. */
size_t character_length(const char *text);

/* The code point at `text` if it could drive a terminal or reorder a line, else 0. */
unsigned int unsafe_character(const char *text);

/* How many of the first bytes are printable ASCII other than quotes and the backslash. */
size_t plain_length(const char *text);

/* A copy with control characters and invalid bytes as backslash escapes. */
char *text_for_terminal(const char *text);

/* The same in double quotes, with a backslash before each quote and backslash. */
char *text_in_quotes(const char *text);

/* A copy that a POSIX shell reads back as one word with the same bytes. */
char *text_for_shell(const char *text);

/* Offer each candidate in turn; `best` is then the one with the smallest edit distance. */
struct nearest {
	const char *word;
	const char *best;
	size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *candidate);

/* The index of `word` in `names`, or -1. */
int find_name(const char *const *names, size_t count, const char *word);
