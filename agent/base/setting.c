/* Groups, switches and durations from JSON. */
#include "base/setting.h"

#include <errno.h>
#include <grp.h>

#include "base/units.h"

int setting_group(const json_t *value, gid_t *gid, struct error *error)
{
	const struct group *group;

	if (!json_is_string(value))
		return fail(error, -EINVAL, "must be the name of a group, such as \"adm\"");
	group = getgrnam(json_string_value(value));
	if (!group)
		return fail(error, -EINVAL, "there is no group \"%.80s\"",
			    json_string_value(value));
	*gid = group->gr_gid;
	return 0;
}

int setting_switch(const json_t *value, bool *on, struct error *error)
{
	*on = json_is_true(value);
	return json_is_boolean(value) ? 0 : fail(error, -EINVAL, "must be true or false");
}

int setting_duration(const json_t *value, int64_t *ms, struct error *error)
{
	*ms = json_integer_value(value);
	return json_is_string(value) ? parse_duration(json_string_value(value), 0, ms, error) : 0;
}
