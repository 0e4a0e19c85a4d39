/*
 * maxDiskUsage and maxFileCount. A sandbox is charged for the files that it makes and for what it
 * adds to any file, and is credited when such a file shrinks or its last name and descriptor go.
 */
#include "common.h"

#define MAY_WRITE 0x2
#define O_APPEND 02000
#define ATTR_SIZE (1 << 3)
#define ATTR_FILE (1 << 13)
#define S_IFREG 0100000

struct charge {
	__u64 sandbox;
	__u64 original_size;
	__s64 bytes;
	__u64 created;
};

/* By the inode's address. An inode that leaves the cache is forgotten, and stays paid for. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct charge);
} charges SEC(".maps");

static __always_inline struct sandbox *limited_sandbox(void)
{
	__u64 key = current_sandbox();
	struct sandbox *sandbox = bpf_map_lookup_elem(&sandboxes, &key);

	return sandbox && (sandbox->max_bytes || sandbox->max_files) ? sandbox : NULL;
}

/* A hole counts, since a mapping can fill it unseen. So does space reserved past the end. */
static __always_inline __u64 size_of(__u64 address)
{
	struct inode *inode = (void *)address;
	__u64 length = READ(inode, i_size), allocated = READ(inode, i_blocks) << 9;

	return length > allocated ? length : allocated;
}

static __always_inline void settle(struct sandbox *sandbox, struct charge *charge, __u64 size)
{
	__s64 added = size > charge->original_size ? size - charge->original_size : 0;

	__sync_fetch_and_add(&sandbox->bytes,
			     added - __sync_lock_test_and_set(&charge->bytes, added));
}

static __always_inline struct charge *charge_for(__u64 key, __u64 inode)
{
	struct charge fresh = { key, size_of(inode) },
		      *charge = bpf_map_lookup_elem(&charges, &inode);

	if (charge && charge->sandbox == key)
		return charge;
	bpf_map_update_elem(&charges, &inode, &fresh, BPF_ANY);
	return bpf_map_lookup_elem(&charges, &inode);
}

static __always_inline int exceed(__u64 key, struct place place, enum operation operation)
{
	struct access access = { place, .operation = operation };

	access_report(key, &access, SOURCE_BPF_LSM, 0);
	return -EDQUOT;
}

/* `end` is the size that the file is about to reach, or 0 if that is not known. */
static __always_inline int check_growth(struct sandbox *sandbox, struct place place, __u64 end)
{
	__u64 inode = (__u64)READ((struct dentry *)place.dentry, d_inode), size = size_of(inode);
	struct charge *charge;

	if (!sandbox->max_bytes || (READ((struct inode *)inode, i_mode) & S_IFMT) != S_IFREG ||
	    is_internal(&place))
		return 0;
	charge = charge_for(sandbox->key, inode);
	if (!charge)
		return exceed(sandbox->key, place, OP_RESOURCE_DISK);
	settle(sandbox, charge, size);
	if (size < charge->original_size)
		size = charge->original_size;
	if (end && end <= size)
		return 0;
	if (sandbox->bytes + (__s64)(end ? end - size : 1) > sandbox->max_bytes)
		return exceed(sandbox->key, place, OP_RESOURCE_DISK);
	return 0;
}

/* The hook that can refuse a write is not told its size, so these note it just before. */
static __always_inline int note_end(__u64 end)
{
	struct task_state *state = current_state(BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (state)
		state->growing_to = end;
	return 0;
}

static __always_inline __u64 length_of(__u64 file)
{
	return READ((struct dentry *)place_of_file(file).dentry, d_inode, i_size);
}

SEC("fentry/vfs_write") int quota_write(void *context)
{
	__u64 position = 0;

	if (!limited_sandbox())
		return 0;
	READ_ARGS(args, 4, context);
	bpf_probe_read_kernel(&position, sizeof(position), (void *)args[3]);
	if (READ((struct file *)args[0], f_flags) & O_APPEND)
		position = length_of(args[0]);
	return note_end(position + args[2]);
}

SEC("fentry/vfs_fallocate") int quota_fallocate(void *context)
{
	if (!limited_sandbox())
		return 0;
	READ_ARGS(args, 4, context);
	return note_end(args[2] + args[3]);
}

SEC("fentry/vfs_copy_file_range") int quota_copy(void *context)
{
	__u64 left;

	if (!limited_sandbox())
		return 0;
	READ_ARGS(args, 5, context);
	left = length_of(args[0]) > args[1] ? length_of(args[0]) - args[1] : 0;
	return note_end(args[3] + (args[4] < left ? args[4] : left));
}

SEC("lsm/file_permission") int quota_file_permission(__u64 *context)
{
	struct sandbox *sandbox = context[1] & MAY_WRITE ? limited_sandbox() : NULL;
	struct task_state *state;
	__u64 end = 0;

	if (!sandbox)
		return 0;
	READ_ARGS(args, 1, context);
	state = current_state(0);
	if (state) {
		end = state->growing_to;
		state->growing_to = 0;
	}
	return check_growth(sandbox, place_of_file(args[0]), end);
}

SEC("lsm/inode_setattr") int quota_inode_setattr(void *context)
{
	struct sandbox *sandbox = limited_sandbox();
	struct task_state *state;

	if (!sandbox)
		return 0;
	READ_ARGS(args, 3, context);
	const struct iattr *change = (void *)(setattr_has_idmap ? args[2] : args[1]);
	struct place place = { .dentry = setattr_has_idmap ? args[1] : args[0] };

	if (!(READ(change, ia_valid) & ATTR_SIZE))
		return 0;
	state = current_state(0);
	place.mount = state ? state->writing_mount : 0;
	if (READ(change, ia_valid) & ATTR_FILE)
		place.mount = place_of_file((__u64)READ(change, ia_file)).mount;
	return check_growth(sandbox, place, READ(change, ia_size) ?: 1);
}

static __always_inline void settle_inode(__u64 inode, bool freed)
{
	struct charge *charge = bpf_map_lookup_elem(&charges, &inode);
	struct sandbox *sandbox = charge ? bpf_map_lookup_elem(&sandboxes, &charge->sandbox) : NULL;
	bool deleted = freed && !READ((struct inode *)inode, i_nlink);

	if (sandbox && (deleted || !freed))
		settle(sandbox, charge, deleted ? 0 : size_of(inode));
	if (sandbox && deleted && charge->created)
		__sync_fetch_and_add(&sandbox->files, -1);
	if (charge && freed)
		bpf_map_delete_elem(&charges, &inode);
}

/* Catches the last write to a file. */
SEC("lsm/file_free_security") int quota_file_free(void *context)
{
	READ_ARGS(args, 1, context);
	if (READ((struct file *)args[0], f_mode) & FMODE_WRITE)
		settle_inode((__u64)READ((struct file *)args[0], f_inode), false);
	return 0;
}

SEC("lsm/inode_free_security") int quota_inode_free(void *context)
{
	READ_ARGS(args, 1, context);
	settle_inode(args[0], true);
	return 0;
}

/* The creation may still fail, so it is charged only when the name gets its inode. */
static __always_inline int check_creation(void *context, int directory, int entry, bool is_link)
{
	struct sandbox *sandbox = limited_sandbox();
	struct task_state *state;

	if (!sandbox || !sandbox->max_files)
		return 0;
	READ_ARGS(args, 3, context);
	state = current_state(BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!state || sandbox->files >= sandbox->max_files)
		return exceed(sandbox->key,
			      (struct place){ place_of_path(args[directory]).mount, args[entry] },
			      OP_RESOURCE_FILES);
	state->creating = args[entry];
	state->linking = is_link;
	return 0;
}

SEC("lsm/path_mknod") int quota_mknod(void *context)
{
	return check_creation(context, 0, 1, false);
}

SEC("lsm/path_mkdir") int quota_mkdir(void *context)
{
	return check_creation(context, 0, 1, false);
}

SEC("lsm/path_symlink") int quota_symlink(void *context)
{
	return check_creation(context, 0, 1, false);
}

SEC("lsm/path_link") int quota_link(void *context)
{
	return check_creation(context, 1, 2, true);
}

SEC("lsm/d_instantiate") int quota_instantiate(void *context)
{
	struct sandbox *sandbox = limited_sandbox();
	struct task_state *state = sandbox ? current_state(0) : NULL;
	struct charge *charge;

	if (!state)
		return 0;
	READ_ARGS(args, 2, context);
	if (!args[1] || args[0] != state->creating)
		return 0;
	state->creating = 0;
	__sync_fetch_and_add(&sandbox->files, 1);
	/* Nothing shows when a further name of an inode goes, so that stays paid for. */
	charge = state->linking ? NULL : charge_for(sandbox->key, args[1]);
	if (charge)
		charge->created = true;
	return 0;
}
