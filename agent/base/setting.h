/* The values that several sections of a config have. The caller adds the key to an error. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

int setting_group(const json_t *value, gid_t *gid, struct error *error);
int setting_switch(const json_t *value, bool *on, struct error *error);

/* Milliseconds, or a string with a unit. Any other value gives 0. The caller checks the range. */
int setting_duration(const json_t *value, int64_t *ms, struct error *error);
