/* The command table. */
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "sandbox/launch.h"

static int command_version(int argc, char **argv)
{
	puts("pinfold " PINFOLD_VERSION);
	return 0;
}

static const struct command commands[] = {
	{ "run", command_run, "run a command in a new sandbox", "pinfold run -- make test" },
	{ "doctor", command_doctor, "show the level that this host gives, and its gaps" },
	{ "policy", command_policy, "list, show, check, explain and import policies" },
	{ "trace", command_trace, "show a sandbox's syscalls as they happen" },
	{ "learn", command_learn, "run a command, and write the policy that it needs" },
	{ "changes", command_changes, "review, commit and undo the changes of `run --stage`" },
	{ "audit", command_audit, "read the audit log",
	  "pinfold audit query --type permission_denied --since 1h" },
	{ "agent", command_agent, "run the host's daemon" },
	{ "attach", command_attach, "confine a service or a container that is running" },
	{ "detach", command_detach, "stop confining it" },
	{ "confines", command_confines, "ask whether the daemon is going to confine a unit" },
	{ "ps", command_ps, "list the daemon's sandboxes" },
	{ "kill", command_kill, "end a sandbox" },
	{ "reload", command_reload, "have the daemon reread its config and policies" },
	{ "unload", command_unload, "take pinfold's programs out of the kernel" },
	{ "watch", command_watch, "print the daemon's audit records as they happen" },
	{ "requests", command_requests, "list what sandboxes are asking for" },
	{ "approve", command_approve, "grant a request for a time" },
	{ "reject", command_reject, "refuse a request" },
	{ "revoke", command_revoke, "end a grant early" },
	{ "tool", command_tool, "list, call and undo declared tools" },
	{ "mcp", command_mcp, "serve the declared tools to an agent" },
	{ "builtin", command_builtin },
	{ "--version", command_version, "print the version" },
	{ 0 },
};

/* A closed standard descriptor would be taken by the next file opened. These close at exec. */
static void reserve_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && errno == EBADF &&
		    open("/dev/null", O_RDONLY | O_CLOEXEC) != fd)
			_exit(complain(EXIT_REFUSED,
				       "descriptor %d is closed, and /dev/null cannot be opened",
				       fd));
}

/* libsodium would abort without a word, as when getrandom() fails. */
static void on_sodium_failure(void)
{
	_exit(complain(EXIT_REFUSED,
		       "libsodium failed; the kernel may have refused it random bytes"));
}

int main(int argc, char **argv)
{
	int status;

	reserve_standard_descriptors();
	sodium_set_misuse_handler(on_sodium_failure);
	status = dispatch("pinfold", commands, argc, argv);
	if (fflush(stdout) != 0 || ferror(stdout))
		return complain(EXIT_NO, "cannot write to standard output");
	return status;
}
