/* Compiles a pattern. Whatever it does not understand is an error. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "tool/regex_program.h"

#define MAX_PATTERN 4096
#define MAX_PROGRAM 20000
#define MAX_NESTING 64
#define MAX_CODE_POINT 0x10ffff
#define UNBOUNDED (-1)
#define WHOLE_CLASS (-2) /* an escape that stands for more than one character */

struct parser {
	struct regex *regex;
	const char *at;
	int depth;
	struct error *error;
};

/* Each is in order, and ends with an empty range. */
static const struct code_range digits[] = { { '0', '9' }, { 0 } };
static const struct code_range word[] = {
	{ '0', '9' }, { 'A', 'Z' }, { '_', '_' }, { 'a', 'z' }, { 0 }
};
static const struct code_range spaces[] = { { '\t', '\r' },
					    { ' ', ' ' },
					    { 0xa0, 0xa0 },
					    { 0x1680, 0x1680 },
					    { 0x2000, 0x200a },
					    { 0x2028, 0x2029 },
					    { 0x202f, 0x202f },
					    { 0x205f, 0x205f },
					    { 0x3000, 0x3000 },
					    { 0xfeff, 0xfeff },
					    { 0 } };
static const struct code_range line_ends[] = {
	{ '\n', '\n' }, { '\r', '\r' }, { 0x2028, 0x2029 }, { 0 }
};

static bool take(struct parser *parser, const char *text)
{
	bool found = starts_with(parser->at, text);

	parser->at += found ? strlen(text) : 0;
	return found;
}

static int refuse(const struct parser *parser, const char *why)
{
	fail(parser->error, 0, "%s", why);
	return -EINVAL;
}

static void add_range(struct parser *parser, uint32_t low, uint32_t high)
{
	vec_push(&parser->regex->ranges, { low, high });
}

static int add_class(struct parser *parser, const struct code_range *ranges, bool negated)
{
	uint32_t next = 0;

	for (; ranges->high; next = ranges++->high + 1)
		add_range(parser, negated ? next : ranges->low,
			  negated ? ranges->low - 1 : ranges->high);
	if (negated)
		add_range(parser, next, MAX_CODE_POINT);
	return WHOLE_CLASS;
}

static void insert(struct parser *parser, size_t place, struct instruction instruction)
{
	__auto_type program = &parser->regex->program;

	vec_reserve(program, program->count + 1);
	memmove(program->items + place + 1, program->items + place,
		(program->count++ - place) * sizeof(instruction));
	program->items[place] = instruction;
}

static int emit(struct parser *parser, struct instruction instruction)
{
	vec_push(&parser->regex->program, instruction);
	return parser->regex->program.count > MAX_PROGRAM
		       ? refuse(parser,
				"too large once its counts are written out; for a length, use maxLength")
		       : 0;
}

static int read_hex(struct parser *parser, size_t count)
{
	char copy[sizeof("10ffff")] = "";
	long value;

	if (!count || count >= sizeof(copy) || strspn(parser->at, "0123456789abcdefABCDEF") < count)
		return refuse(parser, "an escape lacks its hexadecimal digits");
	value = strtol(memcpy(copy, parser->at, count), NULL, 16);
	parser->at += count;
	return value > MAX_CODE_POINT ? refuse(parser, "there is no such character") : (int)value;
}

static int read_unicode(struct parser *parser)
{
	struct parser pair;
	int high, low;

	if (take(parser, "{")) {
		high = read_hex(parser, strcspn(parser->at, "}"));
		return take(parser, "}") ? high : refuse(parser, "\\u{ needs digits and a }");
	}
	high = read_hex(parser, 4);
	pair = *parser;
	low = high >= 0xd800 && high < 0xdc00 && take(&pair, "\\u") ? read_hex(&pair, 4) : 0;
	if (low < 0xdc00 || low > 0xdfff)
		return high;
	*parser = pair;
	return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

/* After a backslash. Returns the character, or WHOLE_CLASS once its ranges are added. */
static int read_escape(struct parser *parser)
{
	static const char letters[] = "tnvfrb", controls[] = "\t\n\v\f\r\b";
	unsigned char letter = (unsigned char)*parser->at;

	if (!letter)
		return refuse(parser, "it ends with a backslash");
	parser->at++;
	if (strchr("dDwWsS", letter))
		return add_class(parser,
				 tolower(letter) == 'd'	  ? digits
				 : tolower(letter) == 'w' ? word
							  : spaces,
				 isupper(letter));
	if (strchr(letters, letter))
		return controls[strchr(letters, letter) - letters];
	if (letter == 'x' || letter == 'u')
		return letter == 'x' ? read_hex(parser, 2) : read_unicode(parser);
	if (letter == 'c' && isalpha((unsigned char)*parser->at))
		return *parser->at++ % 32;
	if (letter == '0' && !isdigit((unsigned char)*parser->at))
		return 0;
	if (isdigit(letter) || letter == 'k')
		return refuse(parser, "backreferences are not supported");
	if (tolower(letter) == 'p')
		return refuse(parser, "Unicode properties are not supported");
	return ispunct(letter) || letter == ' ' ? letter
						: refuse(parser, "it has an unknown escape");
}

static int read_character(struct parser *parser)
{
	return take(parser, "\\") ? read_escape(parser) : (int)next_code_point(&parser->at);
}

static int read_bracket(struct parser *parser)
{
	while (!take(parser, "]")) {
		int low, high;

		if (!*parser->at)
			return refuse(parser, "a [ is not closed");
		if (starts_with(parser->at, "[:"))
			return refuse(parser, "POSIX classes such as [:alpha:] are not supported");
		low = high = read_character(parser);
		if (low != -EINVAL && *parser->at == '-' && parser->at[1] && parser->at[1] != ']') {
			parser->at++;
			high = read_character(parser);
			if (high != -EINVAL && (low < 0 || high < low))
				return refuse(parser,
					      "a range must go up, from one character to another");
		}
		if (high == -EINVAL)
			return high;
		if (low >= 0)
			add_range(parser, (uint32_t)low, (uint32_t)high);
	}
	return WHOLE_CLASS;
}

static int read_set(struct parser *parser)
{
	struct instruction set = { RE_SET, .first = parser->regex->ranges.count };
	int found;

	if (take(parser, "[")) {
		set.negated = take(parser, "^");
		found = read_bracket(parser);
	} else {
		found = take(parser, ".") ? add_class(parser, line_ends, true)
					  : read_character(parser);
	}
	if (found == -EINVAL)
		return found;
	if (found >= 0)
		add_range(parser, (uint32_t)found, (uint32_t)found);
	set.count = parser->regex->ranges.count - set.first;
	return emit(parser, set);
}

static long read_count(struct parser *parser)
{
	char *end;
	long count;

	if (!isdigit((unsigned char)*parser->at))
		return UNBOUNDED;
	count = strtol(parser->at, &end, 10);
	parser->at = end;
	return count;
}

/* Returns 1 if there is a quantifier. */
static int read_quantifier(struct parser *parser, long *least, long *most)
{
	*least = *parser->at == '+';
	*most = *parser->at == '?' ? 1 : UNBOUNDED;
	if (take(parser, "{")) {
		*least = read_count(parser);
		*most = take(parser, ",") ? read_count(parser) : *least;
		if (*least < 0 || !take(parser, "}") || (*most >= 0 && *most < *least))
			return refuse(parser, "a count is written {2}, {2,} or {2,5}");
	} else if (!take(parser, "*") && !take(parser, "+") && !take(parser, "?")) {
		return 0;
	}
	/* Laziness changes what is matched, but not whether anything is. */
	take(parser, "?");
	return 1;
}

static int emit_all(struct parser *parser, const struct instruction *body, int size)
{
	int code = 0;

	for (int i = 0; code == 0 && i < size; i++)
		code = emit(parser, body[i]);
	return code;
}

/* Repeats the program from `start` on. */
static int repeat(struct parser *parser, size_t start, long least, long most)
{
	__auto_type program = &parser->regex->program;
	int size = (int)(program->count - start), code = 0;
	AUTO_FREE struct instruction *body = NULL;
	size_t optional;

	if (!size)
		return 0;
	body = zalloc(size * sizeof(*body));
	memcpy(body, program->items + start, size * sizeof(*body));
	program->count = start;
	for (long i = 0; code == 0 && i < least; i++)
		code = emit_all(parser, body, size);
	optional = program->count;
	for (long i = 0; code == 0 && i < (most == UNBOUNDED ? 1 : most - least); i++)
		code = emit(parser, (struct instruction){ RE_FORK })
			       ?: emit_all(parser, body, size);
	if (code == 0 && most == UNBOUNDED)
		code = emit(parser, (struct instruction){ RE_JUMP, .offset = -size - 1 });
	for (size_t fork = optional; code == 0 && fork + size < program->count; fork += size + 1)
		program->items[fork].offset = (int)(program->count - fork);
	return code;
}

// NOLINTBEGIN(misc-no-recursion): MAX_NESTING and MAX_PATTERN bound it.
static int read_alternatives(struct parser *parser);

static int read_group(struct parser *parser)
{
	if (take(parser, "?=") || take(parser, "?!") || take(parser, "?<=") || take(parser, "?<!"))
		return refuse(parser, "lookahead and lookbehind are not supported");
	if (take(parser, "?<")) {
		while (isalnum((unsigned char)*parser->at) || *parser->at == '_')
			parser->at++;
		if (!take(parser, ">"))
			return refuse(parser, "a group's name is not closed");
	} else if (!take(parser, "?:") && *parser->at == '?') {
		return refuse(parser, "flags such as (?i) are not supported");
	}
	if (++parser->depth > MAX_NESTING)
		return refuse(parser, "its groups nest too deep");
	if (read_alternatives(parser) < 0)
		return -EINVAL;
	parser->depth--;
	return take(parser, ")") ? 0 : refuse(parser, "a ( is not closed");
}

static int read_term(struct parser *parser)
{
	size_t start = parser->regex->program.count;
	long least = 0, most = 0;
	int code;

	if (take(parser, "^") || take(parser, "$"))
		return emit(parser,
			    (struct instruction){ parser->at[-1] == '^' ? RE_START : RE_END });
	if (take(parser, "\\b") || take(parser, "\\B"))
		return emit(parser, (struct instruction){ RE_BOUNDARY, parser->at[-1] == 'B' });
	if (strchr("*+?{", *parser->at))
		return refuse(parser,
			      "a *, +, ? or { has nothing to repeat; escape it to match it");
	code = (take(parser, "(") ? read_group(parser) : read_set(parser))
		       ?: read_quantifier(parser, &least, &most);
	return code > 0 ? repeat(parser, start, least, most) : code;
}

static int read_alternatives(struct parser *parser)
{
	__auto_type program = &parser->regex->program;
	size_t start = program->count, jump;

	while (*parser->at && *parser->at != '|' && *parser->at != ')')
		if (read_term(parser) < 0)
			return -EINVAL;
	if (!take(parser, "|"))
		return 0;
	insert(parser, start,
	       (struct instruction){ RE_FORK, .offset = (int)(program->count - start) + 2 });
	jump = program->count;
	if (emit(parser, (struct instruction){ RE_JUMP }) < 0 || read_alternatives(parser) < 0)
		return -EINVAL;
	program->items[jump].offset = (int)(program->count - jump);
	return 0;
}
// NOLINTEND(misc-no-recursion)

struct regex *regex_compile(const char *pattern, struct error *error)
{
	CLEANUP(regex_free) struct regex *regex = zalloc(sizeof(*regex));
	struct parser parser = { regex, pattern, .error = error };
	int code = strlen(pattern) > MAX_PATTERN
			   ? fail(error, -E2BIG, "it is longer than %d bytes", MAX_PATTERN)
			   : read_alternatives(&parser);

	if (code == 0 && *parser.at)
		code = refuse(&parser, "a ) has no (");
	return code < 0 ? NULL : TAKE(regex);
}

void regex_free(struct regex **regex)
{
	if (!*regex)
		return;
	free((*regex)->program.items);
	free((*regex)->ranges.items);
	free(TAKE(*regex));
}
