/* What the host asks of every run: from its daemon or, where none answers, from its config. */
#pragma once

#include "daemon/config.h"
#include "sandbox/context.h"

struct terms {
	int daemon; /* a connection, or -1 */
	enum level daemon_level;
	bool found;
	bool daemon_missing; /* the host is meant to have one */
	struct error why_missing;
	struct config config; /* from a daemon, only its minLevel and its baseline */
};

/* Adds the daemon's own places to those that the context protects. */
int terms_find(struct terms *terms, struct context *context, struct error *error);
void terms_free(struct terms *terms);
