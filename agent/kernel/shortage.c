/* Sees the errors of libbpf's probes. The Makefile has the linker send their calls here. */
#include "kernel/shortage.h"

#include <bpf/bpf.h>
#include <errno.h>

#define WRAPPED(name, ...)                                                                         \
	int real_##name(__VA_ARGS__) __asm__("__real_" #name);                                     \
	int seen_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                     \
	int seen_##name(__VA_ARGS__)

static int last;

int shortage_seen(void)
{
	return last;
}

static int noted(int result)
{
	if (result == -ENOMEM || result == -EMFILE || result == -ENFILE)
		last = result;
	return result;
}

WRAPPED(bpf_map_create, enum bpf_map_type type, const char *name, __u32 key_size, __u32 value_size,
	__u32 entries, const void *options)
{
	return noted(real_bpf_map_create(type, name, key_size, value_size, entries, options));
}

WRAPPED(bpf_prog_load, enum bpf_prog_type type, const char *name, const char *license,
	const struct bpf_insn *code, size_t length, void *options)
{
	return noted(real_bpf_prog_load(type, name, license, code, length, options));
}

WRAPPED(bpf_btf_load, const void *data, size_t size, void *options)
{
	return noted(real_bpf_btf_load(data, size, options));
}
