/* Gives libbpf the kernel's types in the forms that take it least time. */
#pragma once

#include <bpf/btf.h>

/*
 * Writes, as BTF, the types of `kernel` that have a namesake in `object`, with all that they embed.
 * Relocation reads every type once for each name, so against these it takes a twentieth of the
 * time. Offsets, sizes and values are the kernel's, but the types' ids are not.
 */
int types_write_excerpt(const struct btf *kernel, const struct btf *object, int fd);

/* The next load takes this over, and does not read the kernel's BTF again. NULL frees it unused. */
void types_offer(struct btf *kernel);
