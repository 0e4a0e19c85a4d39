/* Looks up capabilities, and knows those that no sandbox could hold in. */
#include "policy/privileges.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>
#include <sys/capability.h>

#include "base/memory.h"

/* Each of these can remove the confinement itself, or reach around it. */
static const cap_value_t unconfinable[] = {
	CAP_SYS_ADMIN, CAP_SYS_MODULE, CAP_SYS_RAWIO, CAP_SYS_BOOT,	CAP_NET_ADMIN,
	CAP_BPF,       CAP_PERFMON,    CAP_MAC_ADMIN, CAP_MAC_OVERRIDE, CAP_CHECKPOINT_RESTORE,
};

int capability_number(const char *name)
{
	AUTO_FREE char *full =
		format_text("cap_%s", strncasecmp(name, "cap_", 4) ? name : name + 4);
	cap_value_t number;
	char *canonical;
	int different;

	if (cap_from_name(full, &number) < 0)
		return -1;
	/* libcap stops at the first character that no name has. */
	canonical = must(cap_to_name(number));
	different = strcasecmp(canonical, full);
	cap_free(canonical);
	return different ? -1 : number;
}

char *capability_name(int number)
{
	char *full = must(cap_to_name(number)),
	     *name = copy_text(strncasecmp(full, "cap_", 4) ? full : full + 4);

	cap_free(full);
	for (char *letter = name; *letter; letter++)
		*letter = (char)toupper(*letter);
	return name;
}

int capability_check(const char *name, struct error *error)
{
	int number = capability_number(name);

	if (number < 0)
		return fail(error, -EINVAL,
			    "\"%.80s\" is not a capability, such as NET_BIND_SERVICE", name);
	for (size_t i = 0; i < ARRAY_SIZE(unconfinable); i++)
		if (unconfinable[i] == number)
			return fail(error, -EINVAL,
				    "%s cannot be granted: it could undo the sandbox", name);
	return 0;
}
