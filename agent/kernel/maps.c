/* Puts a sandbox's compiled rules into the maps, and takes them out again. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "kernel/internal.h"

int map_write(const struct bpf_map *map, uint32_t first, const void *values, size_t count)
{
	size_t offset = (size_t)first * bpf_map__value_size(map),
	       size = count * bpf_map__value_size(map);
	char *memory;

	if (first + count > bpf_map__max_entries(map))
		return -ENOSPC;
	memory = mmap(NULL, offset + size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
	if (memory == MAP_FAILED)
		return last_error();
	memcpy(memory + offset, values, size);
	munmap(memory, offset + size);
	return 0;
}

static struct network_key network_key(uint64_t sandbox, enum network_list list,
				      const struct range *range)
{
	struct network_key key = {
		NETWORK_KEY_FIXED_BITS + range->bits,
		{ (uint32_t)sandbox, (uint32_t)(sandbox >> 32) },
		list,
		range_is_ipv4(range),
		range->endpoint.port,
	};

	memcpy(key.address, range->endpoint.address, sizeof(key.address));
	return key;
}

int kernel_list(struct kernel *kernel, uint64_t key, enum network_list list,
		const struct range *range)
{
	struct network_key entry = network_key(key, list, range);
	const uint8_t present = 1;

	return bpf_map_update_elem(bpf_map__fd(kernel->skeleton->maps.network), &entry, &present,
				   BPF_ANY);
}

void kernel_unlist(struct kernel *kernel, uint64_t key, enum network_list list,
		   const struct range *range)
{
	struct network_key entry = network_key(key, list, range);

	bpf_map_delete_elem(bpf_map__fd(kernel->skeleton->maps.network), &entry);
}

static int add_rules(struct kernel *kernel, uint64_t key, const struct rules *rules)
{
	struct sandbox sandbox = { key, kernel->cells_used,
				   rules->exec_rules ? SANDBOX_EXEC_RULES : 0,
				   rules->limits[LIMIT_DISK], rules->limits[LIMIT_FILES] };
	int code = 0;

	if (kernel->options.lsm)
		code = map_write(kernel->skeleton->maps.cells, sandbox.first_cell,
				 rules->automaton.cells.items, rules->automaton.cells.count);
	if (code == 0)
		kernel->cells_used += (uint32_t)rules->automaton.cells.count;
	vec_each(rule, &rules->network)
		code = code < 0 ? code : kernel_list(kernel, key, rule->list, &rule->range);
	return code < 0 ? code
			: bpf_map_update_elem(bpf_map__fd(kernel->skeleton->maps.sandboxes), &key,
					      &sandbox, BPF_NOEXIST);
}

/* Attached this way rather than through a link, a program lives as long as the cgroup does. */
static int attach_to_cgroup(const struct kernel *kernel, const struct cgroup *cgroup,
			    const struct attachment *attachment)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, kernel->skeleton->obj) {
		int code = 0;

		if (starts_with(bpf_program__section_name(program), "cgroup"))
			code = bpf_prog_attach(bpf_program__fd(program), cgroup->fd,
					       bpf_program__expected_attach_type(program),
					       BPF_F_ALLOW_MULTI);
		if (code < 0)
			return code;
	}
	return bpf_map_update_elem(bpf_map__fd(kernel->skeleton->maps.attachments), &cgroup->id,
				   attachment, BPF_ANY);
}

int kernel_confine(struct kernel *kernel, const struct cgroup *cgroup, const struct rules *rules,
		   struct attachment attachment, struct error *error)
{
	int code = add_rules(kernel, cgroup->id, rules);

	if (code < 0)
		return fail_code(error, code, "cannot give the rules to the kernel");
	attachment.key = cgroup->id;
	attachment.bytes_per_second = (uint64_t)rules->limits[LIMIT_BANDWIDTH];
	code = attach_to_cgroup(kernel, cgroup, &attachment);
	return code < 0 ? fail_code(error, code, "cannot attach the socket programs to %s",
				    cgroup->path)
			: 0;
}

struct sandbox kernel_sandbox_counts(const struct kernel *kernel, uint64_t key)
{
	struct sandbox sandbox = { 0 };

	bpf_map_lookup_elem(bpf_map__fd(kernel->skeleton->maps.sandboxes), &key, &sandbox);
	return sandbox;
}

void kernel_release(struct kernel *kernel, uint64_t key, const struct rules *rules)
{
	struct sandbox sandbox = kernel_sandbox_counts(kernel, key);

	bpf_map_delete_elem(bpf_map__fd(kernel->skeleton->maps.sandboxes), &key);
	vec_each(rule, &rules->network)
		kernel_unlist(kernel, key, rule->list, &rule->range);
	/* Cells are handed out like a stack, which is enough for one sandbox at a time. */
	if (sandbox.key && sandbox.first_cell + rules->automaton.cells.count == kernel->cells_used)
		kernel->cells_used = sandbox.first_cell;
}

static int count_event(void *count, void *data, size_t size)
{
	++*(uint64_t *)count;
	return 0;
}

uint64_t kernel_abandoned_events(const char *pins, uint64_t key)
{
	AUTO_FREE char *events_path = path_join(pins, "events"),
		       *sandboxes_path = path_join(pins, "sandboxes");
	AUTO_CLOSE int events = bpf_obj_get(events_path), sandboxes = bpf_obj_get(sandboxes_path);
	struct sandbox sandbox = { 0 };
	struct ring_buffer *ring;

	if (events < 0 || bpf_map_lookup_elem(sandboxes, &key, &sandbox) < 0)
		return 0;
	ring = ring_buffer__new(events, count_event, &sandbox.lost, NULL);
	if (ring)
		ring_buffer__consume(ring);
	ring_buffer__free(ring);
	return sandbox.lost;
}
