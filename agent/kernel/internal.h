/* What loading the programs and filling their maps share. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "kernel/kernel.h"
#include "pinfold.skel.h"

struct kernel {
	struct btf *btf;
	struct kernel_options options;
	struct pinfold_bpf *skeleton;
	struct ring_buffer *events;
	int batch;
	uint32_t cells_used;
};

/* Writes entries of an array that was made mappable, which is quicker than one call for each. */
int map_write(const struct bpf_map *map, uint32_t first, const void *values, size_t count);
