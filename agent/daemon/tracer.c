/* Starts relays, bounds their number, and reaps them. */
#include "daemon/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/process.h"
#include "daemon/relay.h"
#include "trace/signatures.h"

struct tracer {
	struct tracers *all;
	const struct loop *loop;
	struct watch exit; /* a pidfd */
	pid_t pid;
	uid_t user;
	uint64_t cgroup;
};

static void on_relay_exit(void *owner)
{
	struct tracer *tracer = owner;

	wait_for(tracer->pid);
	loop_remove(tracer->loop, &tracer->exit);
	close(tracer->exit.fd);
	vec_remove(&tracer->all->running, tracer);
	free(tracer);
}

static int check_room(const struct tracers *tracers, uid_t user, struct error *error)
{
	int own = 0, of_users = 0;

	vec_each(tracer, &tracers->running) {
		own += (*tracer)->user == user;
		of_users += (*tracer)->user != 0;
	}
	if (own >= TRACERS_PER_USER)
		return fail(error, -EBUSY, "a user can have %d traces at once", TRACERS_PER_USER);
	if (user && of_users >= TRACERS_OF_ALL_USERS)
		return fail(error, -EBUSY, "this host has its limit of %d traces",
			    TRACERS_OF_ALL_USERS);
	return 0;
}

/* The tool chooses much of what is written, and a socket or a file would take it as root's. */
static int check_viewer(int viewer, struct error *error)
{
	struct stat status;

	if (fstat(viewer, &status) < 0 || !S_ISFIFO(status.st_mode) ||
	    (fcntl(viewer, F_GETFL) & O_ACCMODE) != O_WRONLY)
		return fail(error, -EBADF, "a trace needs the writing end of a pipe");
	return 0;
}

static int read_settings(struct trace_settings *settings, const json_t *request,
			 struct error *error)
{
	const json_t *names = json_object_get(request, "syscalls"), *name;
	size_t index;

	if (json_array_size(names) > TRACE_NUMBERS)
		return fail(error, -E2BIG, "a trace can name %d syscalls", TRACE_NUMBERS);
	settings_init(settings, !json_array_size(names));
	settings->from_exec = json_get_bool(request, "fromExec");
	json_array_foreach(names, index, name)
		if (settings_show(settings, json_string_value(name) ?: "", error) < 0)
			return -EINVAL;
	return 0;
}

static _Noreturn void become_relay(pid_t agent, int barrier, const struct cgroup *cgroup,
				   const struct trace_settings *settings, int viewer)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	prctl(PR_SET_NAME, "pinfold-relay");
	if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != agent ||
	    close_other_fds((int[]){ barrier, cgroup->fd, viewer }, 3) < 0)
		_exit(1);
	release_stream(STDIN_FILENO);
	release_stream(STDOUT_FILENO);
	if (!getenv("PINFOLD_DEBUG"))
		release_stream(STDERR_FILENO);
	close(barrier);
	_exit(relay_main(cgroup, settings, viewer) < 0);
}

/* Returns once the child has let go of the agent's descriptors, or a closed one stays in epoll. */
static pid_t fork_relay(const struct cgroup *cgroup, const struct trace_settings *settings,
			int viewer)
{
	pid_t agent = getpid(), pid;
	int barrier[2];
	char nothing;

	if (pipe2(barrier, O_CLOEXEC) < 0)
		return last_error();
	pid = fork();
	if (pid == 0)
		become_relay(agent, barrier[1], cgroup, settings, viewer);
	pid = pid < 0 ? last_error() : pid;
	close(barrier[1]);
	TEMP_FAILURE_RETRY(read(barrier[0], &nothing, 1));
	close(barrier[0]);
	return pid;
}

int tracer_start(struct tracers *tracers, const struct loop *loop, const struct cgroup *cgroup,
		 int viewer, uid_t user, const json_t *request, struct error *error)
{
	AUTO_FREE struct tracer *tracer = zalloc(sizeof(*tracer));
	struct trace_settings settings;
	pid_t pid;
	int code;

	if (check_viewer(viewer, error) < 0 || check_room(tracers, user, error) < 0 ||
	    read_settings(&settings, request, error) < 0)
		return -EINVAL;
	pid = fork_relay(cgroup, &settings, viewer);
	if (pid < 0)
		return fail_code(error, pid, "cannot start a relay");
	*tracer = (struct tracer){ tracers, loop, { pidfd_open(pid, 0), on_relay_exit, tracer },
				   pid,	    user, cgroup->id };
	code = tracer->exit.fd < 0 ? last_error() : loop_add(loop, &tracer->exit);
	if (code < 0) {
		kill(pid, SIGKILL);
		wait_for(pid);
		release_fd(&tracer->exit.fd);
		return fail_code(error, code, "cannot watch a relay");
	}
	vec_push(&tracers->running, TAKE(tracer));
	return 0;
}

void tracers_end(const struct tracers *tracers, uint64_t cgroup)
{
	vec_each(tracer, &tracers->running)
		if ((*tracer)->cgroup == cgroup)
			pidfd_send_signal((*tracer)->exit.fd, RELAY_SANDBOX_ENDED, NULL, 0);
}

void tracers_free(struct tracers *tracers)
{
	vec_each(tracer, &tracers->running) {
		close((*tracer)->exit.fd);
		free(*tracer);
	}
	free(tracers->running.items);
	*tracers = (struct tracers){ 0 };
}
