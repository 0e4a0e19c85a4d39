/* Blocks SIGTERM, SIGINT and SIGHUP, and reads them from a descriptor. */
#include "tool/cancel.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/memory.h"

int cancel_begin(struct cancel *cancel, struct error *error)
{
	static const int from_terminal[] = { SIGINT, SIGHUP };
	struct sigaction now;
	sigset_t ending;

	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	/* A blocked signal is queued even if it is ignored, as under nohup. */
	for (size_t i = 0; i < ARRAY_SIZE(from_terminal); i++)
		if (sigaction(from_terminal[i], NULL, &now) == 0 && now.sa_handler != SIG_IGN)
			sigaddset(&ending, from_terminal[i]);
	sigprocmask(SIG_BLOCK, &ending, &cancel->mask_before);
	cancel->asked = false;
	cancel->signals = signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK);
	return cancel->signals < 0 ? fail_errno(error, "cannot watch for signals") : 0;
}

void cancel_end(struct cancel *cancel)
{
	cancel_wait(cancel, -1, 0);
	release_fd(&cancel->signals);
	sigprocmask(SIG_SETMASK, &cancel->mask_before, NULL);
}

bool cancel_wait(struct cancel *cancel, int fd, int ms)
{
	struct pollfd events[] = { { cancel->signals, POLLIN }, { fd, POLLIN } };
	struct signalfd_siginfo signal;

	while (poll(events, ARRAY_SIZE(events), cancel->asked ? 0 : ms) < 0 && errno == EINTR)
		;
	while (read(cancel->signals, &signal, sizeof(signal)) > 0)
		cancel->asked = true;
	return cancel->asked;
}
