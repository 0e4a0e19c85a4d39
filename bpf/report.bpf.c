/* Sends events to the agent. Each one reaches the ring buffer or is counted as lost. */
#include "common.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, EVENT_RING_BYTES);
} events SEC(".maps");

static __always_inline void count_loss(__u64 key)
{
	struct sandbox *sandbox = bpf_map_lookup_elem(&sandboxes, &key);

	if (sandbox)
		__sync_fetch_and_add(&sandbox->lost, 1);
}

/* Returns the slot of an empty draft, or DRAFTS if none is free. */
__noinline int draft_claim(__u64 key)
{
	for (int i = 0; i < DRAFTS; i++) {
		__u32 slot = i;
		struct draft *draft = bpf_map_lookup_elem(&drafts, &slot);

		if (!draft || __sync_val_compare_and_swap(&draft->busy, 0, 1))
			continue;
		draft->used = 0;
		__builtin_memset(&draft->event, 0, sizeof(draft->event));
		draft->event.time = bpf_ktime_get_boot_ns();
		draft->event.sandbox = key;
		return i;
	}
	count_loss(key);
	return DRAFTS;
}

struct ancestry {
	__u64 cgroup;
	__u64 key;
};

static long next_ancestor(__u32 index, struct ancestry *ancestry)
{
	struct cgroup *cgroup = (void *)ancestry->cgroup;

	if (READ(cgroup, kn, id) == ancestry->key)
		return 1;
	/* A cgroup starts with its own subsystem state. */
	ancestry->cgroup = (__u64)READ(cgroup, self.parent);
	return !ancestry->cgroup;
}

__noinline int cgroup_within(__u64 cgroup, __u64 key)
{
	struct ancestry ancestry = { cgroup, key };

	bpf_loop(MAX_CGROUP_DEPTH, next_ancestor, &ancestry, 0);
	return READ((struct cgroup *)ancestry.cgroup, kn, id) == key;
}

static __always_inline void add_process(__u32 slot, struct event *event)
{
	struct task_struct *task = current_task();
	struct place exe;

	/* A packet can be handled while any task at all is running. */
	if (!cgroup_within((__u64)READ(task, cgroups, dfl_cgrp), event->sandbox))
		event->flags |= EVENT_NO_PROCESS;
	if (event->flags & EVENT_NO_PROCESS)
		return;
	event->pid = READ(task, tgid);
	event->ppid = READ(task, real_parent, tgid);
	event->uid = READ(task, real_cred, uid.val);
	BPF_CORE_READ_STR_INTO(&event->comm, task, comm);
	exe = place_of_file((__u64)READ(task, mm, exe_file));
	draft_add_path(slot, PART_EXE, exe.mount, exe.dentry);
}

__noinline int draft_submit(__u32 slot)
{
	struct draft *draft = bpf_map_lookup_elem(&drafts, &slot);
	__u64 used;

	if (!draft)
		return 0;
	add_process(slot, &draft->event);
	used = draft->used;
	if ((used > sizeof(draft->parts) ||
	     bpf_ringbuf_output(&events, &draft->event, sizeof(draft->event) + used, 0)) &&
	    draft->event.subject != SUBJECT_LOOKUP)
		count_loss(draft->event.sandbox);
	draft->busy = 0;
	return 0;
}

/* If the ring is full the agent is awake anyway. */
__noinline int wake_agent(void)
{
	struct event event = { .subject = SUBJECT_ARRIVAL };

	bpf_ringbuf_output(&events, &event, sizeof(event), 0);
	return 0;
}
