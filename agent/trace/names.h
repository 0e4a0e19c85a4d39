/* The symbolic names of flags, constants, signals and errors. */
#pragma once

#include <stdint.h>

/* A new string such as "O_RDONLY|O_CLOEXEC". `set` is a capital of a signature. */
char *names_of_value(char set, uint64_t value);

/* A new string such as "ENOENT". It knows the kernel's own codes too, which tracepoints see. */
char *name_of_errno(int code);
