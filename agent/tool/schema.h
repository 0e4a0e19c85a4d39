/* The part of JSON Schema 2020-12 that docs/tools.md lists. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define SCHEMA_MAX_DEPTH 64 /* of a schema, and of a value */

/* Fails on a keyword that is malformed or would not be enforced, and says where it is. */
int schema_check(const json_t *schema, struct error *error);

/*
 * `schema` has passed schema_check(). The error starts with the field, which is named from `name`,
 * as in "input.files[2].path: must be a string".
 */
int schema_validate(const json_t *schema, const json_t *value, const char *name,
		    struct error *error);

/* What a `$ref` such as "#/$defs/path" points to within `root`, or NULL. */
const json_t *schema_resolve(const json_t *root, const char *reference);
