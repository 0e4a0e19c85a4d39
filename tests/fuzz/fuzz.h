/* What a fuzz target provides, and what it may use. */
#pragma once

#include <stdbool.h>

#include "base/json.h"
#include "base/memory.h"

/* Returns whether the product took the input. `data` has a NUL after its `size` bytes. */
bool fuzz_one(const char *data, size_t size);

/*
 * Makes `fuzz_directory`, with the home and the state in it. From then on, whatever an input says,
 * this process can write only there and in its working directory, and connect and signal nowhere.
 */
void fuzz_enter(void);
extern char *fuzz_directory;

/* Whether to make the check `index` of `count`: in a replay each, and under libFuzzer one. */
bool fuzz_picks(size_t index, size_t count);

/* fuzz_one() on a copy of just the right size. */
bool fuzz_feed(const void *data, size_t size);

/* A promise of the product's. Breaking it counts as a crash. */
#define require(condition, ...) ((condition) ? (void)0 : fuzz_fail(#condition, __VA_ARGS__))
_Noreturn void fuzz_fail(const char *condition, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Writes a file in `fuzz_directory`, and returns its path. */
char *fuzz_file(const char *name, const void *data, size_t size);

/*
 * Runs a command's main function on `words`, which end with NULL. Returns its status, and in
 * `output` what it printed.
 */
int fuzz_command(int (*command)(int argc, char **argv), const char *const *words, char **output);

/* No line of it could drive a terminal. */
void require_safe_text(const char *text);

/* Each line is a JSON object. */
void require_json_lines(const char *text);
