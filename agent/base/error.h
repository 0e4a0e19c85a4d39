/* One line that says what failed and on what, built up as a failure returns through its callers. */
#pragma once

struct error {
	char text[2048];
};

/* Sets the text and returns `code`, a negative errno. */
int fail(struct error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* As fail(), with the description of `code` appended. */
int fail_code(struct error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Puts context in front of the text that a callee left, and returns `code`. */
int fail_within(struct error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* The negated errno of the call that has just failed. Never 0. */
int last_error(void);

#define fail_errno(error, ...) fail_code(error, last_error(), __VA_ARGS__)
