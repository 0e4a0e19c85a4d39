/* Cuts the kernel's BTF down to what the programs name, and spares libbpf a second reading of it.
 */
#include "kernel/types.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"

struct excerpt {
	const struct btf *whole;
	struct btf *part;
	__u32 *copies; /* by id in `whole`; 0 until it is copied */
	int code;
};

/* The pointer holds until the next type is added. */
static struct btf_type *copy_with_id(const struct excerpt *excerpt, __u32 id)
{
	return (struct btf_type *)btf__type_by_id(excerpt->part, id);
}

/* To a relocation all pointers are alike, so each one's target is left out. */
// NOLINTNEXTLINE(misc-no-recursion): no type embeds itself.
static __u32 copy_type(struct excerpt *excerpt, __u32 id)
{
	const struct btf_type *type = btf__type_by_id(excerpt->whole, id);
	__u32 inner;
	int copy;

	if (!id || excerpt->copies[id])
		return excerpt->copies[id];
	copy = btf__add_type(excerpt->part, excerpt->whole, type);
	if (copy < 0) {
		excerpt->code = copy;
		return 0;
	}
	excerpt->copies[id] = (__u32)copy;
	for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		inner = copy_type(excerpt, btf_members(type)[i].type);
		btf_members(copy_with_id(excerpt, copy))[i].type = inner;
	}
	if (btf_is_array(type)) {
		struct btf_array array = { copy_type(excerpt, btf_array(type)->type),
					   copy_type(excerpt, btf_array(type)->index_type),
					   btf_array(type)->nelems };

		*btf_array(copy_with_id(excerpt, copy)) = array;
	} else if (btf_is_ptr(type) || btf_is_mod(type) || btf_is_typedef(type)) {
		inner = btf_is_ptr(type) ? 0 : copy_type(excerpt, type->type);
		copy_with_id(excerpt, copy)->type = inner;
	}
	return (__u32)copy;
}

struct name {
	const char *text;
	size_t length; /* 0 for a type that no relocation can start from */
};

/* CO-RE takes `name___flavour` for `name`, on either side. */
static struct name root_name(const struct btf *btf, __u32 id)
{
	const struct btf_type *type = btf__type_by_id(btf, id);
	const char *text, *flavour;

	if (!type->name_off ||
	    !(btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type)))
		return (struct name){ "" };
	text = btf__name_by_offset(btf, type->name_off);
	flavour = strstr(text + 1, "___");
	return (struct name){ text, flavour ? (size_t)(flavour - text) : strlen(text) };
}

static int compare_names(const void *a, const void *b)
{
	const struct name *first = a, *second = b;

	if (first->length != second->length)
		return first->length < second->length ? -1 : 1;
	return memcmp(first->text, second->text, first->length);
}

int types_write_excerpt(const struct btf *kernel, const struct btf *object, int fd)
{
	__u32 count = btf__type_cnt(kernel), named = 0, size;
	AUTO_FREE __u32 *copies = zalloc(count * sizeof(*copies));
	AUTO_FREE struct name *names = zalloc(btf__type_cnt(object) * sizeof(*names));
	struct excerpt excerpt = { kernel, must(btf__new_empty()), copies };
	const void *bytes;

	for (__u32 id = 1; id < btf__type_cnt(object); id++) {
		names[named] = root_name(object, id);
		named += names[named].length > 0;
	}
	qsort(names, named, sizeof(*names), compare_names);
	for (__u32 id = 1; id < count; id++) {
		struct name name = root_name(kernel, id);

		if (name.length && bsearch(&name, names, named, sizeof(*names), compare_names))
			copy_type(&excerpt, id);
	}
	bytes = must((void *)btf__raw_data(excerpt.part, &size));
	excerpt.code = excerpt.code ?: write_all(fd, bytes, size);
	btf__free(excerpt.part);
	return excerpt.code;
}

static struct btf *offered;

void types_offer(struct btf *kernel)
{
	btf__free(offered);
	offered = kernel;
}

/* libbpf has no option for this, so the Makefile has the linker send its call here. */
struct btf *read_kernel_types(void) __asm__("__real_btf__load_vmlinux_btf");
struct btf *take_kernel_types(void) __asm__("__wrap_btf__load_vmlinux_btf");

struct btf *take_kernel_types(void)
{
	return offered ? TAKE(offered) : read_kernel_types();
}
