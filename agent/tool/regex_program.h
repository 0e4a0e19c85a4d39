/* A compiled expression: a program whose threads all advance together, one character at a time. */
#pragma once

#include "base/memory.h"
#include "tool/regex.h"

enum opcode {
	RE_SET,	 /* takes a character that is in ranges [first, first + count) */
	RE_JUMP, /* by `offset` */
	RE_FORK, /* goes both on and by `offset` */
	RE_START,
	RE_END,
	RE_BOUNDARY,
};

/* Offsets are relative, so that a stretch of the program can be moved or repeated. */
struct instruction {
	enum opcode opcode;
	bool negated;
	int offset;
	size_t first;
	size_t count;
};

struct code_range {
	uint32_t low;
	uint32_t high;
};

/* To run off the end of the program is to match. */
struct regex {
	VEC(struct instruction) program;
	VEC(struct code_range) ranges;
};

/* Reads one character of valid UTF-8. */
uint32_t next_code_point(const char **text);
