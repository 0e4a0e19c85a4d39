/* Proves the layers that need no agent, each with a real attempt in a process of its own. */
#include "sandbox/proofs.h"

#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/look.h"
#include "base/memory.h"
#include "base/process.h"
#include "landlock.h"

static int try_namespaces(const void *wanted, struct error *error)
{
	return namespaces_enter(wanted, error);
}

int prove_namespaces(const struct namespaces *wanted, struct error *error)
{
	int code = in_child("the attempt", try_namespaces, wanted, error);

	/* A passing failure must not turn into a gap that a preset tolerates. */
	if (code < 0)
		look_failed(code, "which namespaces this host gives");
	return code;
}

int try_landlock(struct error *error)
{
	static const char path[] = "/dev/null";
	struct landlock ruleset;
	int code = landlock_open(&ruleset, 0);

	if (code < 0)
		return fail_code(
			error, code,
			"Landlock is not available (it takes Linux 5.13, and landlock in the lsm= list)");
	if (open(path, O_RDONLY | O_CLOEXEC) < 0)
		return fail_errno(error, "cannot open %s", path);
	code = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? last_error()
							  : landlock_enforce(&ruleset);
	if (code == -E2BIG)
		return fail(error, code,
			    "Landlock allows no more than 16 sandboxes inside one another");
	if (code < 0)
		return fail_code(error, code, "cannot enforce a Landlock ruleset");
	if (open(path, O_RDONLY | O_CLOEXEC) >= 0 || errno != EACCES)
		return fail(error, -ENOTSUP, "Landlock accepted a ruleset but did not enforce it");
	return 0;
}

static int attempt_landlock(const void *unused, struct error *error)
{
	return try_landlock(error);
}

int prove_landlock(struct error *error)
{
	return in_child("the attempt", attempt_landlock, NULL, error);
}

static int try_seccomp(const void *unused, struct error *error)
{
	scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
	int code = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOLINK), SYS_getppid, 0);

	if (code == 0)
		code = seccomp_load(filter);
	if (code < 0)
		return fail_code(error, code, "cannot load a seccomp filter");
	return syscall(SYS_getppid) < 0
		       ? 0
		       : fail(error, -ENOTSUP, "seccomp accepted a filter but did not enforce it");
}

int prove_seccomp(struct error *error)
{
	return in_child("the attempt", try_seccomp, NULL, error);
}
