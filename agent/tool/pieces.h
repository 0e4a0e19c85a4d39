/* The syntax of a manifest's `command`: groups of words, and words of pieces. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define PIECE_MAX_NAME 255

/* Literal text, and the placeholder that follows it. */
struct piece {
	const char *text;
	size_t length;
	char name[PIECE_MAX_NAME + 1]; /* empty if none does */
	bool spread;
	bool malformed;
};

/* Returns false at the end of the word. */
bool piece_next(const char **word, struct piece *piece);

/* Whether a placeholder's name is that of the result, or of a part of it. */
bool piece_names_result(const char *name);

/* A word by itself counts as a group of one. */
size_t group_size(const json_t *group);
const char *group_word(const json_t *group, size_t index);
