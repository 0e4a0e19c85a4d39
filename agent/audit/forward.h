/* Sends copies of records to a receiver, and never waits for it. */
#pragma once

#include "audit/settings.h"
#include "base/memory.h"

#define FORWARD_MAX_QUEUED (4 << 20)

struct message;

struct forwarder {
	struct receiver receiver;
	int socket;
	int64_t retry_ms; /* no new connection before this */
	struct message *first, *last;
	size_t queued;	  /* bytes */
	size_t sent;	  /* of the first message, on a stream */
	uint64_t dropped; /* records that the receiver has not yet been told it missed */
};

void forward_open(struct forwarder *forwarder, const struct receiver *receiver);

/* Gives the receiver a moment to take what is left. */
void forward_close(struct forwarder *forwarder);

/* `lines` are whole lines of the log. What the receiver has no room for is queued, or counted. */
void forward_lines(struct forwarder *forwarder, const char *lines);
void forward_flush(struct forwarder *forwarder);
