/* Runs the agent's code in a child, over a socket pair. */
#include "daemon/embedded.h"

#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/process.h"
#include "daemon/capabilities.h"
#include "daemon/client.h"

static int serve(int socket, struct config *config)
{
	struct agent agent = { .config = config };
	int code = loop_open(&agent.loop) ?: agent_limit_capabilities(false);

	if (code == 0)
		code = client_add(&agent, socket);
	if (code == 0)
		code = loop_run(&agent.loop);
	agent_close(&agent);
	return code;
}

/* Nothing aimed at the caller's job or terminal may end the agent before it has cleaned up. */
static void detach(int socket)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "pinfold-agent");
	/* With its client's end open here too, it would never hear that client go. */
	if (close_other_fds(&socket, 1) < 0)
		_exit(1);
	release_stream(STDIN_FILENO);
	release_stream(STDOUT_FILENO);
	if (!getenv("PINFOLD_DEBUG"))
		release_stream(STDERR_FILENO);
}

int agent_embed(struct embedded_agent *embedded, struct config *config, struct error *error)
{
	int pair[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(error, "cannot create a socket pair");
	pid = fork();
	if (pid == 0) {
		detach(pair[1]);
		_exit(serve(pair[1], config) < 0);
	}
	release_fd(&pair[1]);
	if (pid < 0) {
		release_fd(&pair[0]);
		return fail_errno(error, "cannot start the agent");
	}
	*embedded = (struct embedded_agent){ pid, pair[0] };
	return 0;
}

void agent_dismiss(struct embedded_agent *embedded)
{
	if (embedded->pid <= 0)
		return;
	release_fd(&embedded->socket);
	if (wait_for(embedded->pid) != 0 && geteuid() == 0)
		rundir_sweep();
	embedded->pid = 0;
}
