/*
 * Reads the ring buffer. libbpf's reader gives each event up as soon as it has been seen, and an
 * agent that is killed would take it along. This one does so only once the events are in the log.
 */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/path.h"
#include "kernel/internal.h"

/* The records of this many still fit the processor's cache. */
#define EVENT_BATCH 256

int ring_open(struct ring *ring, int map, size_t size)
{
	size_t page = (size_t)getpagesize();
	void *consumed = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
	void *produced = mmap(NULL, page + 2 * size, PROT_READ, MAP_SHARED, map, (off_t)page);

	if (consumed == MAP_FAILED || produced == MAP_FAILED)
		return last_error();
	*ring = (struct ring){ consumed, produced, size, *(uint64_t *)consumed };
	return 0;
}

void ring_close(struct ring *ring)
{
	size_t page = (size_t)getpagesize();

	if (!ring->size)
		return;
	munmap(ring->consumed, page);
	munmap(ring->produced, page + 2 * ring->size);
	*ring = (struct ring){ 0 };
}

/* Moves past the next event and returns it, or NULL if none is complete. */
static const struct event *ring_next(struct ring *ring, size_t *size)
{
	const char *entry = (char *)ring->produced + getpagesize() + ring->cursor % ring->size;
	uint32_t length;

	if (ring->cursor >= __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE))
		return NULL;
	length = __atomic_load_n((const uint32_t *)entry, __ATOMIC_ACQUIRE);
	if (length & BPF_RINGBUF_BUSY_BIT)
		return NULL;
	*size = length;
	ring->cursor += (BPF_RINGBUF_HDR_SZ + length + 7) & ~UINT64_C(7);
	return (const struct event *)(entry + BPF_RINGBUF_HDR_SZ);
}

int kernel_event_fd(const struct kernel *kernel)
{
	return MAP_FD(kernel, events);
}

uint64_t kernel_event_cursor(const struct kernel *kernel)
{
	return kernel->ring.cursor;
}

int kernel_read_events(struct kernel *kernel)
{
	const struct event *event;
	int count = 0;
	size_t size;

	for (; count < EVENT_BATCH && (event = ring_next(&kernel->ring, &size)); count++)
		kernel->options.on_event(kernel->options.owner, event, size);
	if (count)
		kernel->options.on_batch(kernel->options.owner);
	/* The kernel wakes the reader only if it sees that all before its event was consumed. */
	__atomic_store_n(kernel->ring.consumed, kernel->ring.cursor, __ATOMIC_SEQ_CST);
	return count;
}

void kernel_drain_events(struct kernel *kernel)
{
	uint64_t end = __atomic_load_n(kernel->ring.produced, __ATOMIC_ACQUIRE);

	while (kernel->ring.cursor < end)
		kernel_read_events(kernel);
}

uint64_t kernel_abandoned_events(const char *pins, uint64_t key)
{
	AUTO_FREE char *events_path = path_join(pins, "events"),
		       *sandboxes_path = path_join(pins, "sandboxes");
	AUTO_CLOSE int events = bpf_obj_get(events_path), sandboxes = bpf_obj_get(sandboxes_path);
	CLEANUP(ring_close) struct ring ring = { 0 };
	struct sandbox sandbox = { 0 };
	size_t size;

	if (events < 0 || bpf_map_lookup_elem(sandboxes, &key, &sandbox) < 0)
		return 0;
	if (ring_open(&ring, events, EVENT_RING_BYTES) == 0)
		while (ring.size && ring_next(&ring, &size))
			sandbox.lost++;
	return sandbox.lost;
}
