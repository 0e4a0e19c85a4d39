/* A bounded queue in front of a non-blocking socket. */
#include "audit/forward.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "audit/dialects.h"
#include "audit/format.h"
#include "audit/record.h"
#include "base/json.h"
#include "base/units.h"

#define RETRY_MS 1000
#define CLOSING_MS 250

struct message {
	struct message *next;
	char *bytes;
	size_t size;
};

void forward_open(struct forwarder *forwarder, const struct receiver *receiver)
{
	*forwarder = (struct forwarder){ *receiver, -1 };
}

static void enqueue(struct forwarder *forwarder, const char *line, size_t length)
{
	struct message *message = zalloc(sizeof(*message));

	message->bytes = dialect_message(&forwarder->receiver, line, length, &message->size);
	*(forwarder->first ? &forwarder->last->next : &forwarder->first) = message;
	forwarder->last = message;
	forwarder->queued += message->size;
}

static void dequeue(struct forwarder *forwarder)
{
	struct message *message = forwarder->first;

	forwarder->first = message->next;
	forwarder->queued -= message->size;
	forwarder->sent = 0;
	free(message->bytes);
	free(message);
}

/* The log itself has lost nothing, so this goes to the receiver alone and is not in the chain. */
static void own_up(struct forwarder *forwarder)
{
	json_auto_t *notice = json_pack("{si}", "v", RECORD_VERSION);
	AUTO_FREE char *line = NULL;

	json_object_update_new(notice, record_new(RECORD_EVENTS_LOST, NULL, 0));
	json_object_update_new(notice,
			       json_pack("{si sI ss}", "count", 0, "records",
					 (json_int_t)forwarder->dropped, "reason",
					 "this receiver did not keep up; the host's log has them"));
	line = json_to_text(notice, JSON_COMPACT);
	enqueue(forwarder, line, strlen(line));
	forwarder->dropped = 0;
}

static void hang_up(struct forwarder *forwarder)
{
	release_fd(&forwarder->socket);
	forwarder->sent = 0;
}

static bool connected(struct forwarder *forwarder)
{
	const struct receiver *receiver = &forwarder->receiver;
	struct pollfd gone = { forwarder->socket, POLLRDHUP };

	/* A stream would take one more message after its peer has gone, and lose it. */
	if (forwarder->socket >= 0 && receiver->type == SOCK_STREAM && poll(&gone, 1, 0) > 0)
		hang_up(forwarder);
	if (forwarder->socket >= 0 || monotonic_ms() < forwarder->retry_ms)
		return forwarder->socket >= 0;
	forwarder->retry_ms = monotonic_ms() + RETRY_MS;
	forwarder->socket = socket(receiver->address.ss_family,
				   receiver->type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (connect(forwarder->socket, (const struct sockaddr *)&receiver->address,
		    receiver->address_size) < 0 &&
	    errno != EINPROGRESS)
		hang_up(forwarder);
	return forwarder->socket >= 0;
}

void forward_flush(struct forwarder *forwarder)
{
	while (forwarder->first && connected(forwarder)) {
		const struct message *message = forwarder->first;
		ssize_t sent = send(forwarder->socket, message->bytes + forwarder->sent,
				    message->size - forwarder->sent, MSG_NOSIGNAL);

		if (sent < 0 && errno == EAGAIN)
			return;
		if (sent < 0 && errno != EMSGSIZE) {
			hang_up(forwarder);
			continue;
		}
		forwarder->dropped += sent < 0;
		forwarder->sent += sent < 0 ? message->size : (size_t)sent;
		if (forwarder->sent == message->size)
			dequeue(forwarder);
		if (sent >= 0 && forwarder->dropped && forwarder->queued < FORWARD_MAX_QUEUED / 2)
			own_up(forwarder);
	}
}

void forward_lines(struct forwarder *forwarder, const char *lines)
{
	for (const char *end; (end = strchr(lines, '\n')); lines = end + 1) {
		if (forwarder->dropped && !forwarder->first)
			own_up(forwarder);
		/* Once it overflows, it drains by half first, so that a stall leaves one gap. */
		if (forwarder->dropped || forwarder->queued >= FORWARD_MAX_QUEUED)
			forwarder->dropped++;
		else
			enqueue(forwarder, lines, (size_t)(end - lines));
		forward_flush(forwarder);
	}
}

void forward_close(struct forwarder *forwarder)
{
	int64_t deadline = monotonic_ms() + CLOSING_MS, left;

	forward_flush(forwarder);
	while (forwarder->first && forwarder->socket >= 0 &&
	       (left = deadline - monotonic_ms()) > 0) {
		poll(&(struct pollfd){ forwarder->socket, POLLOUT }, 1, (int)left);
		forward_flush(forwarder);
	}
	while (forwarder->first)
		dequeue(forwarder);
	hang_up(forwarder);
}
