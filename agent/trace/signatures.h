/* What each syscall's arguments are: the agent copies by it, and the viewer decodes by it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "trace/events.h"

/*
 * One letter an argument.
 *
 *   d int    l long    x hex    o mode    p pointer    f a descriptor or AT_FDCWD
 *   s string    S string that the call writes    v argv    h struct open_how
 *   a socket address    A one that the call writes    m struct msghdr
 *
 * The other capitals are the sets of names in trace/names.c.
 */
struct signature {
	char *name;
	const char *arguments;
	bool returns_address;
	struct trace_shape shape;
};

/* Every number has one. It stays valid until the next call. */
const struct signature *signature_of(uint32_t number);

/* Fills in the shapes, with every call hidden if `all` is false. */
void settings_init(struct trace_settings *settings, bool all);
int settings_show(struct trace_settings *settings, const char *name, struct error *error);
