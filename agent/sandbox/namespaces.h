/* The namespaces that a sandbox can have. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct namespaces {
	bool mount; /* and IPC */
	bool user;  /* only as the way to the others */
	bool network;
};

/* Moves the calling process into them. A network namespace gets a working loopback. */
int namespaces_enter(const struct namespaces *wanted, struct error *error);
