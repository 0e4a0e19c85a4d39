/* The names of capabilities. */
#pragma once

#include "base/error.h"

/* The number of "NET_BIND_SERVICE", in either case and with or without "CAP_"; or -1. */
int capability_number(const char *name);

/* As a policy spells it: "NET_RAW". */
char *capability_name(int number);
int capability_check(const char *name, struct error *error);
