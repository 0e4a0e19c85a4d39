/* Loads the syscall filter. */
#include <errno.h>

#include "sandbox/confine.h"

static void release_filter(scmp_filter_ctx *program)
{
	seccomp_release(*program);
}

int confine_load_filter(const struct filter *filter, struct error *error)
{
	CLEANUP(release_filter) scmp_filter_ctx program = must(seccomp_init(SCMP_ACT_ALLOW));
	/* Other ABIs have other numbers, and socketcall hides its arguments. They get nothing. */
	int code = seccomp_attr_set(program, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(EPERM));

	if (code == 0)
		code = seccomp_attr_set(program, SCMP_FLTATR_API_SYSRAWRC, 1);
	vec_each(rule, &filter->rules) {
		if (code == 0)
			code = seccomp_rule_add_array(program, SCMP_ACT_ERRNO(rule->error),
						      rule->number, rule->condition_count,
						      rule->conditions);
		if (code < 0)
			return fail_code(error, code, "cannot filter %s", rule->name);
	}
	code = seccomp_load(program);
	return code < 0 ? fail_code(error, code, "cannot load the seccomp filter") : 0;
}
