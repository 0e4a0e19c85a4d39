/* Formats the text of an error. */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void compose(struct error *error, const char *format, va_list args, const char *cause)
{
	struct error composed; /* an argument may be the error's own text */
	size_t used;

	vsnprintf(composed.text, sizeof(composed.text), format, args);
	used = strlen(composed.text);
	if (cause)
		snprintf(composed.text + used, sizeof(composed.text) - used, ": %.1900s", cause);
	*error = composed;
}

int fail(struct error *error, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	compose(error, format, args, NULL);
	va_end(args);
	return code;
}

int fail_code(struct error *error, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	compose(error, format, args, strerror(-code));
	va_end(args);
	return code;
}

int fail_within(struct error *error, int code, const char *format, ...)
{
	struct error cause = *error;
	va_list args;

	va_start(args, format);
	compose(error, format, args, cause.text);
	va_end(args);
	return code;
}

int last_error(void)
{
	return errno > 0 ? -errno : -EIO;
}
