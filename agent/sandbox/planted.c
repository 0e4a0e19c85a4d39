/*
 * A new `commondir` makes the user's next git command read a config that the tool wrote. git never
 * adds one to an existing repository, so unlike other late names it cannot be the user's own.
 */
#include "sandbox/planted.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#include "base/process.h"
#include "base/text.h"

/* The tool knows its sandbox's id, and could have taken a name that is made from that. */
static void set_aside(const struct context *context, const char *path, struct error *notice)
{
	BORROWED struct file_rights before =
		borrow_file_rights(context->user.uid, context->user.gid);
	AUTO_FREE char *aside = format_text("%s.denied-%08x", path, randombytes_random());
	struct stat status;

	if (lstat(path, &status) < 0 && errno != EACCES)
		return;
	if (rename(path, aside) == 0)
		fail(notice, 0,
		     "the command created %s in spite of filesystem.protectGit (the gap late-deny); it is now %s",
		     path, aside);
	else
		fail_errno(
			notice,
			"the command may have created %s, so run no git there before you have removed it; cannot rename it",
			path);
}

void planted_set_aside(const struct plan *plan, struct error *notice)
{
	vec_each(spot, &plan->survey.absent)
		if (rule_is(spot->rule, policy_keys[KEY_PROTECT_GIT].name) &&
		    ends_with(spot->path, "/commondir"))
			set_aside(plan->context, spot->path, notice);
}
