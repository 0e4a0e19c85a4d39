/* What this kernel's BTF says of the functions and tracepoints that the programs attach to. */
#pragma once

#include <stdbool.h>

struct btf;

enum hook_state {
	HOOK_USABLE,
	HOOK_NOT_NEEDED, /* it is newer than this kernel, which checks the same thing elsewhere */
	HOOK_MISSING,
	HOOK_CHANGED, /* its arguments are not where the program reads them */
};

/* `section` is a program's, such as "lsm/file_open". */
enum hook_state hook_state(const struct btf *btf, const char *section);

bool hook_setattr_has_idmap(const struct btf *btf);
