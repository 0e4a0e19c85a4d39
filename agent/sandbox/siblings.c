/* Holds a denial inside a read-only tree with Landlock alone, where there can be no masks. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "sandbox/survey.h"

/* A right given to a directory reaches all beneath it, so give it to the hole's siblings instead.
 */
// NOLINTNEXTLINE(misc-no-recursion): it follows the paths of the holes.
static int grant_around(const struct survey *survey, struct spot grant, spots *around,
			struct error *error)
{
	uint16_t beneath = 0;
	bool hides_directory = false;
	const struct dirent *entry;
	AUTO_DIR DIR *dir = NULL;

	vec_each(hole, &survey->holes) {
		if (hole->in_writable)
			continue;
		if (path_within(grant.path, hole->path)) {
			grant.flags &= ~taken_by(hole->flags);
		} else if (path_within(hole->path, grant.path)) {
			beneath |= taken_by(hole->flags);
			hides_directory |= hole->flags & PATH_DENY && S_ISDIR(hole->mode);
		}
	}
	beneath &= grant.flags;
	vec_push(around, { copy_text(grant.path),
			   (grant.flags & ~beneath) |
				   (beneath & PATH_READ && !hides_directory ? SPOT_LIST_ONLY : 0),
			   grant.mode, false, grant.rule });
	dir = beneath ? opendir(grant.path) : NULL;
	if (beneath && !dir && errno != EACCES)
		return fail_errno(error, "cannot list %s", grant.path);
	while (dir && (entry = readdir(dir))) {
		AUTO_FREE char *path = path_join(grant.path, entry->d_name);
		struct stat status;

		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    lstat(path, &status) == 0 && !S_ISLNK(status.st_mode) &&
		    grant_around(survey,
				 (struct spot){ path, beneath, status.st_mode, false, grant.rule },
				 around, error) < 0)
			return -EIO;
	}
	return 0;
}

int survey_grant_around_holes(struct survey *survey, struct error *error)
{
	spots around = { 0 };
	int code = 0;

	vec_each(grant, &survey->grants)
		code = code < 0 ? code : grant_around(survey, *grant, &around, error);
	spots_free(&survey->grants);
	survey->grants = around;
	return code;
}
