/* Calls the agent, finds it again, and writes the --events file so that the agent never has to. */
#include "sandbox/uplink.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/json.h"
#include "base/message.h"
#include "base/places.h"
#include "base/units.h"

#define RETURN_MS 3000 /* how long a run that has ended waits for the daemon to come back */

/* Only whole lines are written, since the agent may die in the middle of one. */
static void write_out(struct uplink *link, const char *text, size_t size)
{
	const char *last = memrchr(text, '\n', size), *rest = last ? last + 1 : text;
	size_t left = size - (size_t)(rest - text);
	int code = 0;

	if (last && link->file >= 0)
		code = write_all(link->file, link->unfinished.items, link->unfinished.count)
			       ?: write_all(link->file, text, size - left);
	if (last)
		link->unfinished.count = 0;
	vec_reserve(&link->unfinished, link->unfinished.count + left + 1);
	memcpy(link->unfinished.items + link->unfinished.count, rest, left);
	link->unfinished.count += left;
	if (code < 0) {
		fail_code(&link->problem, code, "cannot write the --events file");
		release_fd(&link->file);
	}
}

static void copy_records(struct uplink *link)
{
	char buffer[1 << 16];
	ssize_t size = -1;

	while (link->records >= 0 &&
	       (size = recv(link->records, buffer, sizeof(buffer), MSG_DONTWAIT)) > 0)
		write_out(link, buffer, (size_t)size);
	if (!size)
		release_fd(&link->records);
}

static int send_with_socket(struct uplink *link, json_t *request, bool copies)
{
	int pair[2] = { -1, -1 }, code;

	if (copies && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
		code = last_error();
		json_decref(request);
		return code;
	}
	code = message_send(link->agent, request, pair[1]);
	release_fd(&pair[1]);
	release_fd(&link->records);
	link->records = pair[0];
	return code;
}

int uplink_send_creation(struct uplink *link, json_t *request)
{
	json_object_set_new(request, "copies", json_boolean(link->file >= 0));
	return send_with_socket(link, request, link->file >= 0);
}

bool uplink_lost(struct uplink *link)
{
	copy_records(link);
	release_fd(&link->records);
	link->unfinished.count = 0;
	release_fd(&link->agent);
	if (link->daemon && link->file >= 0)
		fail(&link->problem, 0,
		     "the agent stopped during this run, so the --events file may lack records that the log has");
	return link->daemon;
}

void uplink_tend(struct uplink *link)
{
	AUTO_FREE char *path = NULL;
	struct error ignored;
	int sent;

	copy_records(link);
	if (link->agent >= 0 || !link->daemon)
		return;
	path = place_socket();
	link->agent = message_connect(path);
	if (link->agent < 0)
		return;
	sent = send_with_socket(link, json_pack("{ss ss}", "request", "resume", "id", link->id),
				true);
	if (message_await(link->agent, sent, NULL, &ignored) < 0)
		release_fd(&link->agent);
}

int uplink_finish(struct uplink *link, json_t *request, json_t **report, struct error *error)
{
	int64_t deadline = monotonic_ms() + RETURN_MS;
	json_auto_t *owned = request;
	AUTO_FREE char *rest = NULL;
	int code;

	for (;;) {
		uplink_tend(link);
		code = link->agent < 0
			       ? fail(error, -ENOTCONN,
				      "the agent is not running; it logs this run once it is back")
			       : message_call(link->agent, json_incref(owned), -1, report, error);
		if (code == 0 || code == -EREMOTEIO || !uplink_lost(link) ||
		    monotonic_ms() > deadline)
			break;
		poll(NULL, 0, UPLINK_RETRY_MS);
	}
	copy_records(link);
	rest = json_get_bytes(*report, "records");
	if (rest)
		write_out(link, rest, strlen(rest));
	json_object_del(*report, "records");
	/* `run` has this socket too, and an embedded agent need not wait for it to let go. */
	shutdown(link->agent, SHUT_RDWR);
	return code;
}
