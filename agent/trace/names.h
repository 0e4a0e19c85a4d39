/* The symbolic names of flags, constants, signals and errors. */
#pragma once

#include "base/buffer.h"

/* Adds a text such as "O_RDONLY|O_CLOEXEC". `set` is a capital of a signature. */
void names_add_value(struct buffer *out, char set, uint64_t value);

/* Adds a text such as "ENOENT". It knows the kernel's own codes too, which tracepoints see. */
void names_add_errno(struct buffer *out, int code);
