/* Puts values in a command's placeholders. What a value holds is never looked at as syntax. */
#include "tool/template.h"

#include <errno.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "tool/schema.h"

#define MAX_ARGUMENT (128 << 10) /* the kernel's, with the NUL */
#define MAX_COMMAND (1 << 20)
#define MAX_NAME 255
#define SPREAD "..."

/* Literal text, and the placeholder that follows it. */
struct piece {
	const char *text;
	size_t length;
	char name[MAX_NAME + 1]; /* empty if none does */
	bool spread;
	bool malformed;
};

static bool is_name(const char *name)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

	name += *name == '@';
	return *name && !name[strspn(name, allowed)] && *name != '.' && !ends_with(name, ".") &&
	       !strstr(name, "..");
}

/* Returns false at the end of the word. */
static bool next_piece(const char **word, struct piece *piece)
{
	const char *open = strstr(*word, "${"), *close = open ? strchr(open, '}') : NULL;

	*piece = (struct piece){ *word, open ? (size_t)(open - *word) : strlen(*word) };
	if (open && open > *word && open[-1] == '$') {
		*word = open + 1;
		return true;
	}
	if (close && close - open - 2 <= MAX_NAME)
		memcpy(piece->name, open + 2, (size_t)(close - open - 2));
	piece->spread = ends_with(piece->name, SPREAD);
	if (piece->spread)
		piece->name[strlen(piece->name) - strlen(SPREAD)] = '\0';
	piece->malformed = open && !is_name(piece->name);
	*word = close ? close + 1 : *word + strlen(*word);
	return open || piece->length;
}

/* A word by itself counts as a group of one. */
static size_t group_size(const json_t *group)
{
	return json_is_array(group) ? json_array_size(group) : 1;
}

static const char *group_word(const json_t *group, size_t index)
{
	return json_string_value(json_is_array(group) ? json_array_get(group, index) : group);
}

static json_t *all_words(const json_t *command)
{
	json_t *words = json_array(), *group;
	size_t index;

	json_array_foreach(command, index, group)
		(json_is_array(group) ? json_array_extend : json_array_append)(words, group);
	return words;
}

static bool is_result(const char *name)
{
	return !strcmp(name, TEMPLATE_RESULT) || starts_with(name, TEMPLATE_RESULT ".");
}

static int check_name(const char *name, const json_t *schema, bool after, struct error *error)
{
	const json_t *properties = json_object_get(schema, "properties");

	if (is_result(name))
		return after ? 0 : fail(error, -EINVAL, "${%s} is not known before the run", name);
	if (*name == '@')
		return strcmp(name, TEMPLATE_DIRECTORY) != 0 && strcmp(name, TEMPLATE_SELF) != 0
			       ? fail(error, -EINVAL, "${%s} is not @result, @dir or @pinfold",
				      name)
			       : 0;
	if (properties && !json_object_getn(properties, name, strcspn(name, ".")))
		return fail(
			error, -EINVAL,
			"${%s} is not among inputSchema's properties; for that text, write $${%s}",
			name, name);
	return 0;
}

static int check_word(const char *word, const json_t *schema, bool after, struct error *error)
{
	struct piece piece;

	for (const char *rest = word; next_piece(&rest, &piece);) {
		if (piece.malformed)
			return fail(
				error, -EINVAL,
				"\"%.80s\" has a ${ that is no placeholder; for that text, write $${",
				word);
		if (piece.spread && (piece.text != word || piece.length || *rest ||
				     (*piece.name == '@' && !is_result(piece.name))))
			return fail(error, -EINVAL,
				    "${%s...} must be a whole argument, and name an array",
				    piece.name);
		if (*piece.name && check_name(piece.name, schema, after, error) < 0)
			return -EINVAL;
	}
	return 0;
}

int template_check(const json_t *command, const json_t *schema, bool after, struct error *error)
{
	json_auto_t *words = all_words(command);
	const json_t *word;
	size_t index;

	if (!json_string_length(json_array_get(command, 0)))
		return fail(error, -EINVAL, "must be a list: a program, and its arguments");
	json_array_foreach(words, index, word) {
		if (!json_is_string(word))
			return fail(error, -EINVAL,
				    "each argument must be a string, or a list of strings");
		if (check_word(json_string_value(word), schema, after, error) < 0)
			return -EINVAL;
	}
	return 0;
}

bool template_uses(const json_t *command, const char *name)
{
	json_auto_t *words = all_words(command);
	const json_t *word;
	struct piece piece;
	size_t index;

	json_array_foreach(words, index, word)
		for (const char *rest = json_string_value(word); next_piece(&rest, &piece);)
			if (!strcmp(piece.name, name))
				return true;
	return false;
}

/* Whether the input's schema lets the piece's value be one of these strings. */
static bool could_be(const struct piece *piece, const json_t *schema, const char *const *samples)
{
	const json_t *property = schema;
	char names[sizeof(piece->name)];
	struct error ignored;

	if (!*piece->name || *piece->name == '@')
		return false;
	for (char *name = memcpy(names, piece->name, sizeof(names)); name;)
		property = json_object_get(json_object_get(property, "properties"),
					   strsep(&name, "."));
	if (piece->spread)
		property = json_object_get(property, "items");
	if (json_object_get(property, "$ref"))
		property = schema_resolve(schema, json_get_text(property, "$ref"));
	for (; *samples; samples++) {
		json_auto_t *sample = json_string(*samples);

		if (schema_validate(property, sample, "input", &ignored) == 0)
			return true;
	}
	return false;
}

char *template_unguarded(const json_t *command, const json_t *schema)
{
	static const char *const options[] = { "-x", "-X", "-1", "--option", "--option=a/b.txt",
					       NULL };
	json_auto_t *words = all_words(command);
	const json_t *word;
	size_t index;

	json_array_foreach(words, index, word) {
		const char *rest = json_string_value(word);
		struct piece piece;

		if (!strcmp(rest, "--"))
			break;
		if (index && next_piece(&rest, &piece) && !piece.length &&
		    could_be(&piece, schema, options))
			return copy_text(piece.name);
	}
	return NULL;
}

static bool is_interpreter(const char *program)
{
	static const char *const names[] = { "sh",	"bash", "dash", "zsh", "python",
					     "python3", "perl", "ruby", "node" };

	return find_name(names, ARRAY_SIZE(names), basename(program)) >= 0;
}

/* Such as -c, -ec or perl's -e. */
static bool brings_script(const char *option)
{
	return option[0] == '-' && option[1] != '-' &&
	       (ends_with(option, "c") || ends_with(option, "e"));
}

char *template_in_script(const json_t *command, const json_t *schema)
{
	static const char *const code[] = { ";", "a;b", "a'b", "a\"b", "$(a)", NULL };
	json_auto_t *words = all_words(command);
	bool interpreted = false;
	struct piece piece;

	for (size_t i = 0; i + 1 < json_array_size(words); i++) {
		const char *word = group_word(words, i), *script = group_word(words, i + 1);

		interpreted = is_interpreter(word) || (interpreted && *word == '-');
		while (interpreted && brings_script(word) && next_piece(&script, &piece))
			if (could_be(&piece, schema, code))
				return copy_text(piece.name);
	}
	return NULL;
}

/* NULL if it is absent or null. */
static const json_t *look_up(const struct bindings *bindings, const char *name)
{
	AUTO_FREE char *copy = copy_text(name);
	const json_t *value = is_result(name) ? bindings->data : bindings->input;
	char *rest = copy;

	if (is_result(name))
		strsep(&rest, ".");
	while (rest)
		value = json_object_get(value, strsep(&rest, "."));
	return json_is_null(value) ? NULL : value;
}

static int refuse(const char *name, int code, const char *why, struct error *error)
{
	return fail(error, code, "%s%s: %s", *name == '@' ? "" : "input.", name, why);
}

/* The shortest form that reads back as the same number, so that 0.1 stays 0.1. */
static char *as_json(const json_t *value)
{
	AUTO_FREE char *brief = json_to_text(value, JSON_COMPACT | JSON_REAL_PRECISION(15));
	json_auto_t *again = json_loads(brief, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

	if (!json_equal(again, value))
		return json_to_text(value, JSON_COMPACT);
	if (json_is_real(value) && ends_with(brief, ".0"))
		brief[strlen(brief) - 2] = '\0';
	return TAKE(brief);
}

static int append_text(char **argument, const char *text, size_t length, const char *name,
		       struct error *error)
{
	AUTO_FREE char *before = *argument;

	*argument = format_text("%s%.*s", before, (int)length, text);
	return strlen(*argument) < MAX_ARGUMENT
		       ? 0
		       : refuse(*name ? name : "@command", -E2BIG,
				"makes an argument longer than 128 KiB", error);
}

static int append_value(char **argument, const json_t *value, const char *name, struct error *error)
{
	AUTO_FREE char *json = json_is_string(value) ? NULL : as_json(value);
	const char *text = json ?: json_string_value(value);

	if (!json && strlen(text) != json_string_length(value))
		return refuse(name, -EINVAL, "holds a NUL, which no argument can", error);
	return append_text(argument, text, strlen(text), name, error);
}

static int append_named(char **argument, const char *name, const struct bindings *bindings,
			struct error *error)
{
	const char *own = !strcmp(name, TEMPLATE_DIRECTORY) ? bindings->directory
			  : !strcmp(name, TEMPLATE_SELF)    ? bindings->self
							    : NULL;
	const json_t *value = look_up(bindings, name);

	if (own)
		return append_text(argument, own, strlen(own), name, error);
	if (is_result(name) && bindings->data_to_come)
		return 0;
	return value && (*name != '@' || is_result(name))
		       ? append_value(argument, value, name, error)
		       : refuse(name, -ENOENT, "is missing, and the command needs it", error);
}

static int spread(const char *name, const struct bindings *bindings, bool optional,
		  strings *arguments, struct error *error)
{
	const json_t *list = look_up(bindings, name), *item;
	size_t index;

	if (list && !json_is_array(list))
		return refuse(name, -EINVAL, "must be an array", error);
	json_array_foreach(list, index, item) {
		vec_push(arguments, copy_text(""));
		if (append_value(vec_last(arguments), item, name, error) < 0)
			return -EINVAL;
	}
	return optional && !json_array_size(list) ? -ENOENT : 0;
}

/* -ENOENT if a value is absent. */
static int expand_word(const char *word, const struct bindings *bindings, bool optional,
		       strings *arguments, struct error *error)
{
	AUTO_FREE char *argument = copy_text("");
	struct piece piece;
	int code = 0;

	while (code == 0 && next_piece(&word, &piece)) {
		if (piece.spread)
			return spread(piece.name, bindings, optional, arguments, error);
		code = append_text(&argument, piece.text, piece.length, piece.name, error);
		if (code == 0 && *piece.name)
			code = append_named(&argument, piece.name, bindings, error);
	}
	if (code == 0)
		vec_push(arguments, TAKE(argument));
	return code;
}

int template_expand(const json_t *command, const struct bindings *bindings, strings *arguments,
		    struct error *error)
{
	const json_t *group;
	size_t index, total = 0;

	json_array_foreach(command, index, group) {
		size_t before = arguments->count;
		int code = 0;

		for (size_t i = 0; code == 0 && i < group_size(group); i++)
			code = expand_word(group_word(group, i), bindings, json_is_array(group),
					   arguments, error);
		if (code < 0 && (code != -ENOENT || !json_is_array(group)))
			return code;
		while (code < 0 && arguments->count > before)
			free(arguments->items[--arguments->count]);
		for (size_t i = before; i < arguments->count; i++)
			total += strlen(arguments->items[i]) + 1 + sizeof(char *);
		if (total > MAX_COMMAND)
			return fail(error, -E2BIG, "input: makes a command longer than 1 MiB");
		/* Otherwise the first argument would be taken for the program. */
		if (!arguments->count)
			return fail(error, -EINVAL, "input: leaves the command without a program");
	}
	vec_push(arguments, NULL);
	return 0;
}
