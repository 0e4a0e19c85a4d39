/* Puts a record into the form that journald or a syslog server takes. */
#pragma once

#include "audit/settings.h"

/* A longer record is sent without its long members. */
#define DIALECT_MAX_LINE (32 << 10)

/* `line` is a record's, without its newline. The result is binary, and `size` bytes long. */
char *dialect_message(const struct receiver *receiver, const char *line, size_t length,
		      size_t *size);
