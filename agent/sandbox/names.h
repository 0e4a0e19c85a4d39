/* The caller's settings for looking up names, which the agent's resolver follows. */
#pragma once

#include "policy/rules.h"

/* Adds them to a `create` request, if the rules allow any domain. */
int names_add_settings(json_t *request, const struct rules *rules, struct error *error);
