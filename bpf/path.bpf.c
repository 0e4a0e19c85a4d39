/* Follows a dentry up to the root: to run its names through the automaton, or to report them. */
#include "common.h"

/* Larger ones would not fit the 512 bytes of stack that a chain of calls has on Linux 6.1. */
#define NAMES_AT_ONCE 4
#define CHUNK 16

#define MAX_DEPTH 4096
#define MAX_NAME 1024 /* FUSE allows more than NAME_MAX */
#define ATTEMPTS 16

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cell);
} cells SEC(".maps");

/*
 * Always 0, which the verifier cannot know. A loop whose counters start from it is verified once,
 * rather than once for each value.
 */
static volatile __u32 unknown_zero;

struct cursor {
	__u64 mount;
	__u64 dentry;
	__u64 mount_root;
};

enum step {
	STEP_NAME, /* left a dentry whose name is part of the path */
	STEP_MOUNT,
	STEP_ROOT,
	STEP_LOST, /* the dentry is not beneath its mount's root */
};

static __always_inline void cursor_set(struct cursor *cursor, __u64 mount, __u64 dentry)
{
	cursor->mount = mount;
	cursor->dentry = dentry;
	cursor->mount_root = (__u64)READ((struct vfsmount *)mount, mnt_root);
}

/* Goes to the namespace's root, not the task's, so that no chroot can change a name. */
static __always_inline enum step step_up(struct cursor *cursor)
{
	__u64 dentry = cursor->dentry;
	struct mount *mount, *parent;

	if (dentry != cursor->mount_root) {
		cursor->dentry = (__u64)READ((struct dentry *)dentry, d_parent);
		return cursor->dentry && cursor->dentry != dentry ? STEP_NAME : STEP_LOST;
	}
	mount = real_mount(cursor->mount);
	parent = READ(mount, mnt_parent);
	if (!parent || parent == mount)
		return parent ? STEP_ROOT : STEP_LOST;
	cursor_set(cursor, (__u64)parent + bpf_core_field_offset(struct mount, mnt),
		   (__u64)READ(mount, mnt_mountpoint));
	return STEP_MOUNT;
}

struct feeding {
	__u64 name;
	__u32 length;
	__u32 first_cell;
	__u32 state;
	__u32 failed;
	unsigned char chunk[CHUNK];
};

static __always_inline struct cell *cell_at(__u32 index)
{
	return bpf_map_lookup_elem(&cells, &index);
}

static __always_inline bool advance(struct feeding *feeding, __u32 byte)
{
	__u32 header = feeding->first_cell + feeding->state;
	struct cell *cell = cell_at(header + byte);

	if (cell && cell->owner != feeding->state)
		cell = cell_at(header);
	if (!cell)
		return false;
	feeding->state = cell->next;
	return true;
}

static long feed_byte(__u32 index, struct feeding *feeding)
{
	if (index % CHUNK == 0) {
		__u64 size = feeding->length - index;

		if (size > CHUNK)
			size = CHUNK;
		feeding->failed |= bpf_probe_read_kernel(feeding->chunk, size,
							 (void *)(feeding->name + index));
	}
	feeding->failed |= !advance(feeding, feeding->chunk[index % CHUNK]);
	return feeding->failed || feeding->state == STATE_DEAD;
}

static __always_inline int arrive(__u32 first_cell, struct walk *walk, __u32 state)
{
	struct cell *header = cell_at(first_cell + state);

	if (!header || !(header->owner & CELL_HEADER))
		return -EINVAL;
	walk->state = state;
	walk_arrive(walk, header->owner);
	return 0;
}

__noinline int walk_start(__u32 first_cell, struct walk *walk)
{
	if (!walk)
		return -EINVAL;
	*walk = (struct walk){ 0 };
	return arrive(first_cell, walk, STATE_START);
}

/* Moves on by a slash and one name. */
__noinline int walk_name(__u32 first_cell, struct walk *walk, __u64 name, __u32 length)
{
	struct feeding feeding = { name, length, first_cell, .failed = unknown_zero };

	if (!walk || length > MAX_NAME)
		return -EINVAL;
	feeding.state = walk->state;
	if (!advance(&feeding, '/'))
		return -EINVAL;
	bpf_loop(length, feed_byte, &feeding, 0);
	return feeding.failed ? -EINVAL : arrive(first_cell, walk, feeding.state);
}

static __always_inline int walk_dentry(__u32 first_cell, struct walk *walk, __u64 address)
{
	struct dentry *dentry = (void *)address;
	__u32 sequence = 0;
	bool guarded;

	if (walk->state == STATE_DEAD) {
		walk_arrive(walk, CELL_HEADER);
		return 0;
	}
	/* A rename could give half of each name, and so one that no restriction matches. */
	guarded = walk->guard;
	if (guarded)
		sequence = READ(dentry, d_seq.seqcount.sequence);
	if (walk_name(first_cell, walk, (__u64)READ(dentry, d_name.name), READ(dentry, d_name.len)))
		return -EINVAL;
	if (guarded && (sequence & 1 || sequence != READ(dentry, d_seq.seqcount.sequence)))
		return -EAGAIN;
	return 0;
}

/*
 * The automaton reads from the root, and dentries lead the other way. So a pass climbs from the
 * leaf and keeps the last names that it met. If there were more, the next pass climbs only as far
 * as the last one read. It knows that one by address: a depth could change under a rename.
 */
struct climbing {
	struct cursor cursor;
	struct place leaf;
	__u64 names[NAMES_AT_ONCE];
	__u64 last_read;
	struct walk walk;
	__u32 first_cell;
	__u32 count;
	__u32 attempts;
	int status;
};

static long climb_one(__u32 index, struct climbing *climbing)
{
	__u64 dentry = climbing->cursor.dentry;
	enum step step = step_up(&climbing->cursor);

	if (step == STEP_MOUNT)
		return 0;
	if (step == STEP_NAME && dentry != climbing->last_read) {
		climbing->names[climbing->count++ % NAMES_AT_ONCE] = dentry;
		return 0;
	}
	if (step != STEP_LOST)
		climbing->status = step == STEP_ROOT && climbing->last_read ? -EAGAIN : 0;
	return 1;
}

static long read_one(__u32 index, struct climbing *climbing)
{
	climbing->last_read = climbing->names[--climbing->count % NAMES_AT_ONCE];
	climbing->status = walk_dentry(climbing->first_cell, &climbing->walk, climbing->last_read);
	return climbing->status || !climbing->count;
}

static long walk_pass(__u32 index, struct climbing *climbing)
{
	climbing->count = unknown_zero;
	climbing->status = (int)unknown_zero - ELOOP;
	cursor_set(&climbing->cursor, climbing->leaf.mount, climbing->leaf.dentry);
	bpf_loop(MAX_DEPTH, climb_one, climbing, 0);
	if (!climbing->status && climbing->count)
		bpf_loop(NAMES_AT_ONCE, read_one, climbing, 0);
	if (climbing->status == -EAGAIN && climbing->attempts++ < ATTEMPTS) {
		climbing->last_read = unknown_zero;
		return walk_start(climbing->first_cell, &climbing->walk) != 0;
	}
	if (climbing->status || !climbing->count)
		return 1;
	climbing->status = -ELOOP;
	return 0;
}

/* Returns 0 if the whole path was read. A caller treats anything else as a denial. */
__noinline int walk_place(__u32 first_cell, struct place *place, struct walk *walk)
{
	struct climbing climbing = { .first_cell = first_cell };

	if (!place || !walk || walk_start(first_cell, &climbing.walk))
		return -EINVAL;
	/* A mount that has been detached has no place in any tree. */
	if (!READ(real_mount(place->mount), mnt_ns))
		return -ENOENT;
	climbing.leaf = *place;
	climbing.attempts = unknown_zero;
	climbing.last_read = unknown_zero;
	climbing.status = -ELOOP;
	bpf_loop(MAX_DEPTH / NAMES_AT_ONCE + ATTEMPTS, walk_pass, &climbing, 0);
	*walk = climbing.walk;
	return climbing.status;
}

struct naming {
	struct cursor cursor;
	struct draft *draft;
	__u32 part;
	__u32 complete;
};

static long name_one(__u32 index, struct naming *naming)
{
	struct dentry *dentry = (void *)naming->cursor.dentry;
	enum step step = step_up(&naming->cursor);
	struct draft *draft = naming->draft;
	__u64 part = naming->part;

	if (step == STEP_MOUNT)
		return 0;
	naming->complete = step == STEP_ROOT;
	if (naming->complete || part >= PART_COUNT || draft->event.lengths[part] >= PART_MAX)
		return 1;
	return !draft_add_name(draft, part, bpf_probe_read_kernel_str, READ(dentry, d_name.name),
			       MAX_NAME + 1) ||
	       step == STEP_LOST;
}

__noinline int draft_add_path(__u32 slot, __u32 part, __u64 mount, __u64 dentry)
{
	struct naming naming = { .draft = bpf_map_lookup_elem(&drafts, &slot), .part = part };

	if (!naming.draft)
		return 0;
	cursor_set(&naming.cursor, mount, dentry);
	bpf_loop(MAX_DEPTH, name_one, &naming, 0);
	if (!naming.complete)
		naming.draft->event.partial |= 1 << part;
	return 0;
}
