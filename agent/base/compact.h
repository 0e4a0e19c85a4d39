/* Writes JSON as json_to_text() does with JSON_COMPACT, in a tenth of its time. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

void compact_add(struct buffer *buffer, const json_t *value);

/* An object without its braces. */
void compact_add_members(struct buffer *buffer, const json_t *object);
