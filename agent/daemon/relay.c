/*
 * Copies events from the ring buffer to a viewer's pipe. While the pipe is full the ring buffer
 * fills, and then the kernel counts what it drops, so a slow viewer holds up only this process.
 */
#include "daemon/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/memory.h"

#define PERIOD_MS 10
#define BATCH_BYTES (64 << 10)

struct relay {
	struct tracing *tracing;
	int viewer;
	int signals;
	int ending; /* the signal that ends the trace, once it has come */
	VEC(char) batch;
	uint64_t lost, skipped; /* those that the viewer has been told of */
};

static void append(struct relay *relay, const void *data, size_t size)
{
	vec_reserve(&relay->batch, relay->batch.count + size);
	memcpy(relay->batch.items + relay->batch.count, data, size);
	relay->batch.count += size;
}

static void announce(struct relay *relay, struct trace_event event)
{
	append(relay, &event, sizeof(event));
}

static int take_event(void *owner, void *event, size_t size)
{
	struct relay *relay = owner;

	append(relay, event, size);
	return relay->batch.count < BATCH_BYTES ? 0 : -EAGAIN;
}

static void announce_losses(struct relay *relay)
{
	uint64_t lost = tracing_lost(relay->tracing), skipped = tracing_skipped(relay->tracing);

	if (lost != relay->lost || skipped != relay->skipped)
		announce(relay, (struct trace_event){
					.kind = TRACE_LOST,
					.args = { lost - relay->lost, skipped - relay->skipped } });
	relay->lost = lost;
	relay->skipped = skipped;
}

/* Waits for `events` on the pipe, or for `ms`. Fails once the viewer has hung up. */
static int await(struct relay *relay, short events, int ms)
{
	struct pollfd watched[] = { { relay->viewer, events },
				    { relay->ending ? -1 : relay->signals, POLLIN } };
	struct signalfd_siginfo signal;

	if (poll(watched, ARRAY_SIZE(watched), ms) < 0 && errno != EINTR)
		return last_error();
	/* Even a viewer that has stopped reading does not keep the programs attached. */
	if (watched[1].revents && read(relay->signals, &signal, sizeof(signal)) > 0) {
		relay->ending = (int)signal.ssi_signo;
		if (relay->tracing)
			tracing_detach(relay->tracing);
	}
	return watched[0].revents & (POLLERR | POLLHUP | POLLNVAL) ? -EPIPE : 0;
}

static int flush(struct relay *relay)
{
	for (size_t sent = 0; sent < relay->batch.count;) {
		ssize_t size =
			write(relay->viewer, relay->batch.items + sent, relay->batch.count - sent);
		int code = size >= 0	     ? 0
			   : errno == EAGAIN ? await(relay, POLLOUT, -1)
					     : last_error();

		if (code < 0)
			return code;
		sent += size > 0 ? (size_t)size : 0;
	}
	relay->batch.count = 0;
	return 0;
}

static int pass_events(struct relay *relay)
{
	int code = 0;

	announce(relay, (struct trace_event){ .kind = TRACE_READY, .number = TRACE_VERSION });
	while (code == 0) {
		bool detached = relay->ending, drained = tracing_read(relay->tracing);

		announce_losses(relay);
		if (detached && drained)
			break;
		code = flush(relay);
		if (code == 0)
			code = await(relay, 0, drained ? PERIOD_MS : 0);
	}
	if (relay->ending == RELAY_SANDBOX_ENDED)
		announce(relay, (struct trace_event){ .kind = TRACE_ENDED });
	return code < 0 ? code : flush(relay);
}

static int report_failure(struct relay *relay, const struct error *error)
{
	size_t size = strlen(error->text) + 1;

	announce(relay, (struct trace_event){ .kind = TRACE_FAILED, .lengths = { (__u16)size } });
	append(relay, error->text, size);
	return flush(relay);
}

int relay_main(const struct cgroup *cgroup, const struct trace_settings *settings, int viewer)
{
	struct relay relay = { .viewer = viewer };
	struct error error;
	sigset_t endings;
	int code;

	sigemptyset(&endings);
	sigaddset(&endings, RELAY_SANDBOX_ENDED);
	sigaddset(&endings, SIGTERM);
	relay.signals = signalfd(-1, &endings, SFD_NONBLOCK);
	if (relay.signals < 0 || fcntl(viewer, F_SETFL, O_NONBLOCK) < 0)
		code = fail_errno(&error, "cannot set up the relay");
	else
		code = tracing_start(&relay.tracing, cgroup, settings, take_event, &relay, &error);
	code = code < 0 ? report_failure(&relay, &error) : pass_events(&relay);
	/* Detaching can take a grace period, for which the viewer need not wait. */
	close(viewer);
	tracing_free(relay.tracing);
	release_fd(&relay.signals);
	free(relay.batch.items);
	return code;
}
