/*
 * What only the daemon needs: confining cgroups as they appear, and keeping attached workloads,
 * which have no syscall filter of ours, from leaving or from renaming what they see.
 */
#include "common.h"

#define SIGSTOP 19
#define CLONE_INTO_CGROUP 0x200000000ull
#define CGROUP_PATH_MAX 1024
#define LAUNCH_NS 30000000000ull

const volatile bool host_wide;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 16);
	__type(key, struct arrival);
	__type(value, __u8);
} arrivals SEC(".maps");

/*
 * A service manager or a container runtime forks, joins the workload's cgroup, and only then sets
 * up mounts and runs the program. Such a process of root's is left alone until that exec. This
 * has its start time, by its id. One that is forgotten is confined early.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u64);
} launchers SEC(".maps");

__noinline int is_launcher(__u64 key)
{
	struct task_struct *leader;
	__u64 *started;
	__u32 pid;

	if (!(flags_of(key) & SANDBOX_ATTACHED))
		return 0;
	pid = bpf_get_current_pid_tgid() >> 32;
	started = bpf_map_lookup_elem(&launchers, &pid);
	leader = READ(current_task(), group_leader);
	return started && *started == READ(leader, start_time) &&
	       READ(leader, flags) & PF_FORKNOEXEC && bpf_ktime_get_ns() - *started < LAUNCH_NS;
}

struct search {
	__u64 cgroup;
	__u64 found;
};

static long search_one(__u32 index, struct search *search)
{
	struct cgroup *cgroup = (void *)search->cgroup;
	__u64 key = READ(cgroup, kn, id);

	if (flags_of(key) & SANDBOX_ATTACHED)
		search->found = key;
	search->cgroup = (__u64)READ(cgroup, self.parent);
	return search->found || !search->cgroup;
}

/* `address` is a task that the current one has just put in its cgroup. */
__noinline int note_launcher(__u64 address)
{
	struct task_struct *task = (void *)address;
	struct search search = { (__u64)READ(task, cgroups, dfl_cgrp) };
	__u32 pid = READ(task, tgid);
	__u64 started = READ(task, start_time);

	if (!(READ(task, flags) & PF_FORKNOEXEC) || READ(task, real_cred, uid.val) ||
	    (__u32)bpf_get_current_uid_gid() || READ(task, group_leader) != task)
		return 0;
	bpf_loop(MAX_CGROUP_DEPTH, search_one, &search, 0);
	if (search.found)
		bpf_map_update_elem(&launchers, &pid, &started, BPF_ANY);
	return 0;
}

/* A workload cannot write cgroup.procs, so a task that has moved itself came from outside. */
SEC("tp_btf/cgroup_attach_task") int workload_joined(void *context)
{
	READ_ARGS(args, 3, context);
	if (!READ((struct cgroup *)args[0], root, hierarchy_id))
		note_launcher(args[2]);
	return 0;
}

SEC("tp_btf/sched_process_fork") int workload_forked(void *context)
{
	READ_ARGS(args, 2, context);
	if (!current_sandbox())
		note_launcher(args[1]);
	return 0;
}

static __always_inline void announce(__u64 key, __u32 pid)
{
	struct arrival arrival = { key, pid };
	__u8 present = 1;

	bpf_map_update_elem(&arrivals, &arrival, &present, BPF_ANY);
	wake_agent();
}

static __always_inline bool is_wanted(__u64 path)
{
	__u64 key = PATTERNS_KEY;
	struct sandbox *patterns = bpf_map_lookup_elem(&sandboxes, &key);
	struct walk walk = { 0 };
	struct draft *draft;
	__u32 slot, first_cell;
	long size;

	if (!patterns)
		return false;
	/* The draft is only room to measure the path in. Without one, the agent has to decide. */
	slot = draft_claim(0);
	draft = bpf_map_lookup_elem(&drafts, &slot);
	if (!draft)
		return true;
	size = bpf_probe_read_kernel_str(draft->parts, CGROUP_PATH_MAX, (void *)path);
	draft->busy = 0;
	first_cell = patterns->first_cell;
	return size < 2 || walk_start(first_cell, &walk) ||
	       walk_name(first_cell, &walk, path + 1, size - 2) || walk.flags & PATH_READ;
}

SEC("tp_btf/cgroup_mkdir") int workload_appeared(void *context)
{
	READ_ARGS(args, 2, context);
	struct cgroup *cgroup = (void *)args[0];
	struct sandbox sandbox = { READ(cgroup, kn, id), .flags = SANDBOX_ATTACHED |
								  SANDBOX_UNLOADED |
								  SANDBOX_HOLDS_EXEC };

	if (READ(cgroup, root, hierarchy_id) || !is_wanted(args[1]))
		return 0;
	bpf_map_update_elem(&sandboxes, &sandbox.key, &sandbox, BPF_NOEXIST);
	announce(sandbox.key, 0);
	return 0;
}

/* The stop takes effect before the new program's first instruction. */
SEC("tp_btf/sched_process_exec") int workload_started(void *context)
{
	__u64 key = current_sandbox();

	for_each_layer(key) {
		if (flags_of(key) & SANDBOX_HOLDS_EXEC) {
			bpf_send_signal(SIGSTOP);
			announce(key, bpf_get_current_pid_tgid() >> 32);
		}
	}
	return 0;
}

/* In place, since replacing the entry would lose what is counted in it meanwhile. */
SEC("syscall") int command_change(struct sandbox *wanted)
{
	__u64 key = wanted->key;
	struct sandbox *sandbox = bpf_map_lookup_elem(&sandboxes, &key);

	if (!sandbox)
		return 1;
	sandbox->stamp = wanted->stamp;
	sandbox->first_cell = wanted->first_cell;
	sandbox->watched_cell = wanted->watched_cell;
	sandbox->cell_count = wanted->cell_count;
	sandbox->max_bytes = wanted->max_bytes;
	sandbox->max_files = wanted->max_files;
	*(volatile __u32 *)&sandbox->flags = wanted->flags;
	return 0;
}

__noinline int refuse_workload(void)
{
	__u64 key = current_sandbox();

	for_each_layer(key) {
		__u32 flags = flags_of(key);

		if (!(flags & SANDBOX_ATTACHED))
			continue;
		call_report_without_names(key, SOURCE_BPF_LSM, 0);
		if (!(flags & SANDBOX_OBSERVES))
			return 1;
	}
	return key != 0;
}

#define REFUSED_HOOK(hook)                                                                         \
	SEC("lsm/" #hook) int guard_##hook(void *context)                                          \
	{                                                                                          \
		return refuse_workload() ? -EPERM : 0;                                             \
	}                                                                                          \
	struct access

REFUSED_HOOK(sb_mount);
REFUSED_HOOK(sb_umount);
REFUSED_HOOK(sb_remount);
REFUSED_HOOK(sb_pivotroot);
REFUSED_HOOK(move_mount);
REFUSED_HOOK(bpf);

SEC("lsm/task_alloc") int guard_task_alloc(__u64 *context)
{
	return context[1] & CLONE_INTO_CGROUP && refuse_workload() ? -EPERM : 0;
}
