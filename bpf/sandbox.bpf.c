/* Finds the sandboxes that the current task is in. */
#include "common.h"

struct descent {
	__u64 inner;
	__u64 found;
};

static long descend_one(__u32 index, struct descent *descent)
{
	__u64 key = bpf_get_current_ancestor_cgroup_id(index + 1);

	if (!key || key == descent->inner)
		return 1;
	if (bpf_map_lookup_elem(&sandboxes, &key))
		descent->found = key;
	return 0;
}

/* The nearest sandbox around the current task's cgroup `inner`, or 0. */
__noinline __u64 sandbox_around(__u64 inner)
{
	struct descent descent = { inner };

	bpf_loop(MAX_CGROUP_DEPTH - 1, descend_one, &descent, 0);
	return descent.found;
}

/* The key of the innermost sandbox that the current task is in, or 0. */
__noinline __u64 current_sandbox(void)
{
	__u64 key = bpf_get_current_cgroup_id();

	if (!bpf_map_lookup_elem(&sandboxes, &key))
		key = sandbox_around(key);
	return host_wide && key && is_launcher(key) ? 0 : key;
}
