/* A sandbox's resolver: it refuses names outside the policy, and opens the addresses of the rest.
 */
#pragma once

#include "daemon/journal.h"
#include "daemon/learned.h"
#include "daemon/listener.h"
#include "daemon/upstream.h"

#define RESOLVER_MAX_PENDING 256

struct resolver {
	const struct loop *loop;
	struct journal *journal;
	struct learned learned;
	struct listener *listener;
	struct upstream *upstream; /* opened at the first look-up */
	json_t *askers;		   /* the process behind each port that has sent a query */
	int pending;
};

/* Set `loop`, `journal` and `learned` first. Fills in the attachment's part. */
int resolver_start(struct resolver *resolver, struct attachment *attachment, struct error *error);
void resolver_stop(struct resolver *resolver);

/* Takes the reference to `process`, which is JSON's null if it is not known. */
void resolver_note_asker(struct resolver *resolver, uint16_t port, json_t *process);
