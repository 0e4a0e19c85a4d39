/* Records on their way to a client's socket. A slow reader loses its own lines, and is told so. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"
#include "daemon/loop.h"

struct outlet {
	const struct loop *loop; /* NULL if it is not in use */
	struct watch socket;	 /* until there is one, lines are kept */
	size_t limit;
	VEC(char) waiting;
	bool blocked;
	uint64_t dropped_records;
	uint64_t dropped_events;
};

/* With `limit` bytes or more waiting, further lines are dropped. */
void outlet_open(struct outlet *outlet, const struct loop *loop, size_t limit);

/* Takes the descriptor, which has to be a socket: no other kind can be written without waiting. */
int outlet_connect(struct outlet *outlet, int *fd, struct error *error);
void outlet_write(struct outlet *outlet, const json_t *records, const char *lines);

/* What has not been sent. It may start in the middle of a character. */
char *outlet_rest(struct outlet *outlet);
void outlet_close(struct outlet *outlet);
