/* Cuts a word into literal text and placeholders. */
#include "tool/pieces.h"

#include <string.h>

#include "base/text.h"
#include "tool/template.h"

#define SPREAD "..."

static bool is_name(const char *name)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

	name += *name == '@';
	return *name && !name[strspn(name, allowed)] && *name != '.' && !ends_with(name, ".") &&
	       !strstr(name, "..");
}

bool piece_next(const char **word, struct piece *piece)
{
	const char *open = strstr(*word, "${"), *close = open ? strchr(open, '}') : NULL;

	*piece = (struct piece){ *word, open ? (size_t)(open - *word) : strlen(*word) };
	if (open && open > *word && open[-1] == '$') {
		*word = open + 1;
		return true;
	}
	if (close && close - open - 2 <= PIECE_MAX_NAME)
		memcpy(piece->name, open + 2, (size_t)(close - open - 2));
	piece->spread = ends_with(piece->name, SPREAD);
	if (piece->spread)
		piece->name[strlen(piece->name) - strlen(SPREAD)] = '\0';
	piece->malformed = open && !is_name(piece->name);
	*word = close ? close + 1 : *word + strlen(*word);
	return open || piece->length;
}

bool piece_names_result(const char *name)
{
	return !strcmp(name, TEMPLATE_RESULT) || starts_with(name, TEMPLATE_RESULT ".");
}

size_t group_size(const json_t *group)
{
	return json_is_array(group) ? json_array_size(group) : 1;
}

const char *group_word(const json_t *group, size_t index)
{
	return json_string_value(json_is_array(group) ? json_array_get(group, index) : group);
}
