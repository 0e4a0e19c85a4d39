/* epoll, with callbacks. */
#include "daemon/loop.h"

#include <errno.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/error.h"

int loop_open(struct loop *loop)
{
	loop->epoll = epoll_create1(EPOLL_CLOEXEC);
	return loop->epoll < 0 ? last_error() : 0;
}

int loop_add(const struct loop *loop, struct watch *watch)
{
	return epoll_ctl(loop->epoll, EPOLL_CTL_ADD, watch->fd,
			 &(struct epoll_event){ EPOLLIN | (watch->writing ? EPOLLOUT : 0),
						{ watch } }) < 0
		       ? last_error()
		       : 0;
}

void loop_remove(const struct loop *loop, const struct watch *watch)
{
	epoll_ctl(loop->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
}

int loop_run(struct loop *loop)
{
	while (!loop->done) {
		/* One at a time, so that a callback may free any watch. epoll takes them in turn.
		 */
		struct epoll_event event;
		int count = epoll_wait(loop->epoll, &event, 1, -1);

		if (count < 0 && errno != EINTR)
			return last_error();
		if (count > 0) {
			const struct watch *watch = event.data.ptr;

			watch->ready(watch->owner);
		}
	}
	return 0;
}

int loop_add_timer(const struct loop *loop, struct watch *watch, int ms)
{
	struct timespec interval = { ms / 1000, ms % 1000 * 1000000L };

	watch->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (watch->fd < 0 ||
	    timerfd_settime(watch->fd, 0, &(struct itimerspec){ interval, interval }, NULL) < 0)
		return last_error();
	return loop_add(loop, watch);
}

void loop_timer_taken(const struct watch *watch)
{
	uint64_t expirations;

	while (read(watch->fd, &expirations, sizeof(expirations)) > 0)
		;
}
