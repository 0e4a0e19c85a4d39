/* Reads a JSON file that a person wrote, and says in their terms what is wrong with it. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* At most POLICY_MAX_BYTES, with a NUL added. */
int source_read(const char *path, char **text, size_t *size, struct error *error);

/* `text` ends with a NUL. Takes a byte order mark, but no repeated key. NULL if it is invalid. */
json_t *source_parse(const char *text, size_t size, struct error *error);
