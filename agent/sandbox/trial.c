/* Runs the proofs beside the compiler, and hands their network namespace on. */
#include "sandbox/trial.h"

#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/process.h"
#include "sandbox/proofs.h"

enum {
	SHOWN_NAMESPACES = 1 << 0,
	SHOWN_LANDLOCK = 1 << 1,
};

static _Noreturn void attempt(const struct namespaces *namespaces, int socket)
{
	unsigned char shown = 0;
	struct error ignored;

	if (namespaces_enter(namespaces, &ignored) == 0)
		shown |= SHOWN_NAMESPACES;
	if (try_landlock(&ignored) == 0)
		shown |= SHOWN_LANDLOCK;
	/* Its namespaces can be joined only while it lives. Nothing is ever sent to it. */
	_exit(send(socket, &shown, 1, MSG_NOSIGNAL) < 0 ||
	      (namespaces->network && read(socket, &shown, 1) < 0));
}

void trial_begin(struct trial *trial, const struct namespaces *likely)
{
	int pair[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return;
	pid = fork();
	if (pid == 0) {
		close(pair[0]);
		attempt(likely, pair[1]);
	}
	close(pair[1]);
	if (pid < 0)
		close(pair[0]);
	else
		*trial = (struct trial){ pid, pidfd_open(pid, 0), pair[0], *likely };
}

static bool has_shown(struct trial *trial, unsigned char what)
{
	if (trial->pid && !trial->heard && read(trial->socket, &trial->shown, 1) != 1)
		trial->shown = 0;
	trial->heard = true;
	return trial->shown & what;
}

static bool has_made(const struct trial *trial, const struct namespaces *wanted)
{
	const struct namespaces *made = &trial->namespaces;

	return trial->shown & SHOWN_NAMESPACES && made->mount == wanted->mount &&
	       made->user == wanted->user && made->network == wanted->network;
}

int trial_prove_landlock(struct trial *trial, struct error *error)
{
	return has_shown(trial, SHOWN_LANDLOCK) ? 0 : prove_landlock(error);
}

int trial_prove_namespaces(struct trial *trial, const struct namespaces *wanted,
			   struct error *error)
{
	return has_shown(trial, SHOWN_NAMESPACES) && has_made(trial, wanted)
		       ? 0
		       : prove_namespaces(wanted, error);
}

int trial_enter_namespaces(const struct trial *trial, const struct namespaces *wanted,
			   struct error *error)
{
	bool joined = trial->pid && wanted->network && has_made(trial, wanted) &&
		      setns(trial->pidfd, CLONE_NEWNET | (wanted->user ? CLONE_NEWUSER : 0)) == 0;

	return namespaces_enter(joined ? &(struct namespaces){ .mount = true } : wanted, error);
}

void trial_end(struct trial *trial)
{
	if (!trial->pid)
		return;
	/* A child's id is its own until it is reaped. */
	kill(trial->pid, SIGKILL);
	close(trial->socket);
	release_fd(&trial->pidfd);
	wait_for(trial->pid);
	trial->pid = 0;
}
