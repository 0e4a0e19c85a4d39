/* The nearest that rlimits come to the limits for which this host has a gap. */
#include <limits.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/process.h"
#include "base/units.h"
#include "sandbox/confine.h"

/* RLIMIT_NPROC counts the user's tasks everywhere but in a new user namespace. */
static rlim_t other_tasks(const struct plan *plan)
{
	AUTO_DIR DIR *processes = plan->namespaces.user ? NULL : opendir("/proc");
	const struct dirent *entry;
	rlim_t tasks = 0;

	while (processes && (entry = readdir(processes))) {
		int64_t pid;

		if (parse_integer(entry->d_name, 1, INT_MAX, &pid) == 0 && pid != getpid() &&
		    process_status((pid_t)pid, "Uid") == plan->context->user.uid)
			tasks += (rlim_t)MAX(process_status((pid_t)pid, "Threads"), 0);
	}
	return tasks;
}

static int lower(int resource, rlim_t value)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) < 0)
		return last_error();
	limit = (struct rlimit){ MIN(limit.rlim_cur, value), MIN(limit.rlim_max, value) };
	return setrlimit(resource, &limit) < 0 ? last_error() : 0;
}

int confine_set_rlimits(const struct plan *plan, struct error *error)
{
	const int64_t *limits = plan->rules->limits;
	int code = 0;

	if (plan->gaps[GAP_PROCESSES].present)
		code = lower(RLIMIT_NPROC, (rlim_t)limits[LIMIT_PROCESSES] + other_tasks(plan));
	if (code == 0 && plan->gaps[GAP_DISK].present && limits[LIMIT_DISK])
		code = lower(RLIMIT_FSIZE, (rlim_t)limits[LIMIT_DISK]);
	if (code == 0 && plan->gaps[GAP_MEMORY].present)
		code = lower(RLIMIT_DATA, (rlim_t)limits[LIMIT_MEMORY]);
	return code < 0 ? fail_code(error, code, "cannot set a resource limit") : 0;
}
