/* The BPF programs, once loaded, and their maps. Nothing outside this folder sees libbpf. */
#pragma once

#include "kernel/cgroup.h"
#include "policy/rules.h"

/* Where Landlock's denials are seen, best first. */
enum collector {
	COLLECTOR_TRACEPOINTS,
	COLLECTOR_FEXIT,
	COLLECTOR_SYS_EXIT,
	COLLECTOR_COUNT,
};

extern const char *const collector_names[COLLECTOR_COUNT];

struct kernel_options {
	bool lsm;
	bool quotas; /* some sandbox limits its disk use, which costs every write on the host */
	enum collector collector;
	uint32_t cells; /* room for the automata of all sandboxes */
	uint32_t sandboxes;
	const struct call_shape *calls; /* CALL_SHAPES of them */
	const char *pins;		/* a directory on bpffs */
	void (*on_event)(void *owner, const struct event *event, size_t size);
	void *owner;
};

struct kernel;

/* Reads the kernel's BTF. Loads nothing. */
int kernel_open(struct kernel **kernel, struct error *error);
void kernel_close(struct kernel *kernel);

/* Loads, attaches and pins. After a failure or kernel_unload(), other options may be tried. */
int kernel_load(struct kernel *kernel, const struct kernel_options *options, struct error *error);

/* The programs stay attached for as long as their pins exist. */
void kernel_unload(struct kernel *kernel);

/* Becomes readable when there are events. */
int kernel_event_fd(const struct kernel *kernel);

/* Hands over events, at most a batch of them. Returns how many. */
int kernel_read_events(struct kernel *kernel);

/* How often the kernel has skipped a program because it was already running on that CPU. */
uint64_t kernel_skipped_runs(const struct kernel *kernel);

/* Makes the cgroup a sandbox under these rules. It has to be empty. */
int kernel_confine(struct kernel *kernel, const struct cgroup *cgroup, const struct rules *rules,
		   struct attachment attachment, struct error *error);

/* Put a range on one of a sandbox's network lists, and take it off. */
int kernel_list(struct kernel *kernel, uint64_t key, enum network_list list,
		const struct range *range);
void kernel_unlist(struct kernel *kernel, uint64_t key, enum network_list list,
		   const struct range *range);

struct sandbox kernel_sandbox_counts(const struct kernel *kernel, uint64_t key);

/* Only for a cgroup that has no task left. */
void kernel_release(struct kernel *kernel, uint64_t key, const struct rules *rules);

/* How many of a sandbox's events a dead agent left unread or lost, from the maps that it pinned. */
uint64_t kernel_abandoned_events(const char *pins, uint64_t key);
