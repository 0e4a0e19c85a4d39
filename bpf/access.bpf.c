/* The one decision behind every hook that concerns a path. */
#include "common.h"

static __always_inline bool has_destination(const struct access *access)
{
	return access->operation == OP_FILE_RENAME || access->operation == OP_FILE_LINK;
}

static __noinline void report(__u64 key, const struct access *access, __u32 origin, __u32 refusal,
			      __u32 restricted_at)
{
	__u32 slot;
	struct draft *draft =
		draft_begin(&slot, key, SUBJECT_PATH, origin & 0xff, access->operation);

	if (!draft)
		return;
	draft->event.details = access->details;
	draft->event.flags = origin >> 8;
	draft->event.path.refusal = refusal;
	draft->event.path.restricted_at = restricted_at;
	draft_add_path(slot, PART_TARGET, access->path.mount, access->path.dentry);
	if (has_destination(access))
		draft_add_path(slot, PART_DESTINATION, access->to.mount, access->to.dentry);
	draft_submit(slot);
}

/* Reports what something else has refused. */
__noinline int access_report(__u64 key, struct access *access, __u32 source, __u32 flags)
{
	if (access)
		report(key, access, source | flags << 8, REFUSAL_NONE, 0);
	return 0;
}

/* Owning /dev/null is no reason to be able to change its mode for everyone. */
static __always_inline bool is_shared_device(const struct place *place)
{
	struct inode *inode = READ((struct dentry *)place->dentry, d_inode);
	__u32 type = READ(inode, i_mode) & S_IFMT;

	return (type == S_IFCHR || type == S_IFBLK) &&
	       READ(inode, i_sb, s_magic) != DEVPTS_SUPER_MAGIC;
}

/* Returns the refusal, which it has reported, or REFUSAL_NONE. */
__noinline int access_enforce(__u64 key, struct access *access)
{
	struct sandbox *sandbox = bpf_map_lookup_elem(&sandboxes, &key);
	struct walk path = { 0 }, to = { 0 };
	__u32 refusal = REFUSAL_DEFAULT;

	if (!sandbox || !access)
		return REFUSAL_DEFAULT;
	if (is_internal(&access->path)) {
		/* No rule can name a memfd, so running one would get around them all. */
		if (access->operation != OP_PROCESS_EXEC ||
		    !(sandbox->flags & SANDBOX_EXEC_RULES) ||
		    (__u64)READ((struct dentry *)access->path.dentry, d_parent) !=
			    access->path.dentry)
			return REFUSAL_NONE;
	} else if (!walk_place(sandbox->first_cell, &access->path, &path) &&
		   !(has_destination(access) &&
		     walk_place(sandbox->first_cell, &access->to, &to))) {
		refusal = refuse(access->operation, access->details, &path, &to);
	}
	if (!refusal && access->operation == OP_FILE_METADATA && is_shared_device(&access->path))
		refusal = REFUSAL_DEFAULT;
	if (refusal)
		report(key, access, SOURCE_BPF_LSM, refusal,
		       refusal & REFUSAL_DESTINATION ? to.restricted_at : path.restricted_at);
	return refusal;
}
