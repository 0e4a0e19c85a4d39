/* From fork to exec. There is no way through this file to exec that skips a layer. */
#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/look.h"
#include "base/message.h"
#include "base/path.h"
#include "base/process.h"
#include "sandbox/confine.h"
#include "sandbox/launch.h"
#include "sandbox/mounts.h"
#include "sandbox/staging.h"

static int enforce_ruleset(const struct landlock *ruleset, struct error *error)
{
	int code = landlock_enforce(ruleset);

	return code < 0 ? fail_code(error, code, "cannot enforce the Landlock ruleset") : 0;
}

/*
 * The keeper answers once the agent has put this process in the sandbox's cgroup. That leaves time
 * to compile the filter.
 */
static int await_admission(const struct plan *plan, int parent, int held,
			   struct sock_fprog *program, struct error *error)
{
	int sent;

	/* This comes after the change of user, which would clear it. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return fail_errno(error, "cannot tie the command to its keeper");
	sent = message_send(parent, json_object(), held);
	return confine_compile_filter(&plan->filter, program, error)
		       ?: message_await(parent, sent, NULL, error);
}

static int close_descriptors(const struct context *context, int parent, struct error *error)
{
	VEC(int) keep = { 0 };
	int code;

	vec_push(&keep, parent);
	vec_each(fd, &context->descriptors)
		vec_push(&keep, *fd);
	code = close_other_fds(keep.items, keep.count);
	free(keep.items);
	return code < 0 ? fail_code(error, code, "cannot close descriptors") : 0;
}

static int confine(const struct plan *plan, int parent, struct error *error)
{
	struct landlock ruleset;
	struct sock_fprog program;
	int held = -1;

	if (trial_enter_namespaces(&plan->trial, &plan->namespaces, error) < 0 ||
	    staging_mount(plan, error) < 0 || mounts_arrange(plan, &held, error) < 0 ||
	    confine_build_ruleset(plan, &ruleset, error) < 0 ||
	    confine_drop_privileges(plan->context, error) < 0 ||
	    enforce_ruleset(&ruleset, error) < 0 || doubts_check(error) < 0 ||
	    await_admission(plan, parent, held, &program, error) < 0 ||
	    close_descriptors(plan->context, parent, error) < 0 ||
	    confine_set_rlimits(plan, error) < 0)
		return -EPERM;
	return confine_load_filter(&program, error);
}

/* execvp() says EACCES for a missing command too, if PATH has a directory that it cannot search. */
static bool command_exists(const char *command)
{
	const char *variable = getenv("PATH");
	AUTO_FREE char *directories = copy_text(variable ? variable : "/bin:/usr/bin");
	struct stat status;

	for (char *rest = directories; rest && !strchr(command, '/');) {
		const char *directory = strsep(&rest, ":");
		AUTO_FREE char *candidate = path_join(*directory ? directory : ".", command);

		if (stat(candidate, &status) == 0)
			return true;
	}
	return strchr(command, '/');
}

/* Returns only if it fails, with the status to exit with. */
static int become_tool(const struct launch *launch, int parent, struct error *error)
{
	int code;

	if (confine(launch->plan, parent, error) < 0)
		return EXIT_REFUSED;
	if (launch->ignored_children)
		signal(SIGCHLD, SIG_IGN);
	sigprocmask(SIG_SETMASK, &launch->signal_mask, NULL);
	execvpe(launch->command[0], launch->command, launch->environment);
	code = last_error();
	if (code == -ENOENT || !command_exists(launch->command[0]))
		return fail(error, EXIT_NOT_FOUND, "%s: command not found", launch->command[0]);
	fail_code(error, code, "cannot run %s", launch->command[0]);
	return EXIT_NOT_EXECUTABLE;
}

_Noreturn void child_main(const struct launch *launch, int parent)
{
	struct error error;
	int status = become_tool(launch, parent, &error);

	message_send(parent, json_pack("{so}", "error", json_text(error.text)), -1);
	_exit(status);
}
