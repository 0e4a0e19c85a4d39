/* What `run` itself does while the tool runs: it stands in for it towards the caller. */
#include "sandbox/launch.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json.h"
#include "base/message.h"
#include "base/process.h"

struct front {
	int keeper;
	pid_t keeper_pid;
	struct trial *trial;
	int signals;
	int tool; /* a pidfd, once the tool has started */
	struct outcome outcome;
};

/*
 * The terminal signals the whole process group, so the tool has those already. The exception is
 * a hang-up, which goes to the session's leader alone.
 */
static void relay_signal(const struct front *front)
{
	struct signalfd_siginfo signal;
	bool leads;

	if (read(front->signals, &signal, sizeof(signal)) != sizeof(signal) ||
	    (pid_t)signal.ssi_pid == front->keeper_pid)
		return;
	leads = (signal.ssi_signo == SIGHUP || signal.ssi_signo == SIGCONT) &&
		getsid(0) == getpid();
	if (signal.ssi_code <= SI_USER || leads || signal.ssi_signo == SIGALRM)
		pidfd_send_signal(front->tool, (int)signal.ssi_signo, NULL, 0);
}

/*
 * The keeper sends news before it sends SIGCONT, and SIGCONT cancels a pending stop. So with the
 * stop made pending first, either the news is seen here or the SIGCONT is still to come.
 */
static void stop_too(const struct front *front, int stop_signal)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, stop_signal);
	kill(getpid(), stop_signal);
	if (poll(&(struct pollfd){ front->keeper, POLLIN }, 1, 0) != 0)
		sigtimedwait(&only, NULL, &(struct timespec){ 0 });
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigprocmask(SIG_BLOCK, &only, NULL);
}

/* Returns 1 while more is to come, 0 at the end, or an error if the keeper is gone. */
static int hear_from_keeper(struct front *front)
{
	json_auto_t *message = NULL;
	AUTO_CLOSE int fd = -1;
	int code = message_receive(front->keeper, &message, &fd);
	const char *news = json_get_text(message, "news");

	if (code < 0)
		return code;
	if (!strcmp(news, "started")) {
		front->tool = take_fd(&fd);
		trial_end(front->trial);
	}
	if (!strcmp(news, "stopped"))
		stop_too(front, (int)json_get_integer(message, "signal"));
	if (strcmp(news, "ended") != 0)
		return 1;
	front->outcome.status = (int)json_get_integer(message, "status");
	front->outcome.ran = json_get_bool(message, "ran");
	front->outcome.report = json_incref(json_object_get(message, "report"));
	return fail(&front->outcome.problem, 0, "%s", json_get_text(message, "problem"));
}

static int relay(struct front *front)
{
	for (;;) {
		/* Signals stay pending until there is a tool to give them to. */
		struct pollfd events[] = { { front->keeper, POLLIN },
					   { front->tool < 0 ? -1 : front->signals, POLLIN } };
		int code = 1;

		if (poll(events, ARRAY_SIZE(events), -1) < 0 && errno != EINTR)
			return last_error();
		if (events[0].revents)
			code = hear_from_keeper(front);
		else if (events[1].revents)
			relay_signal(front);
		if (code <= 0)
			return code;
	}
}

static int fork_keeper(struct launch *launch, struct front *front)
{
	pid_t self = getpid();
	sigset_t all;
	int pair[2];

	sigfillset(&all);
	if (sigprocmask(SIG_BLOCK, &all, &launch->signal_mask) < 0)
		return last_error();
	front->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	if (front->signals < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return last_error();
	front->keeper = pair[0];
	front->keeper_pid = fork();
	if (front->keeper_pid == 0) {
		close(pair[0]);
		keeper_main(launch, pair[1], self);
	}
	close(pair[1]);
	return front->keeper_pid < 0 ? last_error() : 0;
}

struct outcome launch_and_wait(struct launch *launch)
{
	struct front front = { .keeper = -1,
			       .trial = &launch->plan->trial,
			       .signals = -1,
			       .tool = -1,
			       .outcome.status = EXIT_REFUSED };
	const struct context *context = launch->plan->context;
	int code = fork_keeper(launch, &front);

	if (code < 0) {
		fail_code(&front.outcome.problem, code, "cannot start a process");
		return front.outcome;
	}
	/* When the tool closes its end of a pipe, the other end has to see that. */
	release_stream(STDIN_FILENO);
	release_stream(STDOUT_FILENO);
	vec_each(fd, &context->descriptors)
		close(*fd);

	code = relay(&front);
	release_fd(&front.keeper);
	wait_for(front.keeper_pid);
	if (code < 0) {
		/* The tool died with its keeper. The agent ends the rest once it is hung up on. */
		front.outcome.ran = front.tool >= 0;
		front.outcome.status = front.outcome.ran ? EXIT_SIGNAL + SIGKILL : EXIT_REFUSED;
		fail(&front.outcome.problem, 0,
		     "the command's keeper died, so the command was killed");
	}
	release_fd(&front.tool);
	release_fd(&front.signals);
	return front.outcome;
}
