/* Escaping for terminals and shells, and spelling suggestions. */
#include "base/text.h"

#include <ctype.h>
#include <jansson.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

bool is_hex(const char *text, size_t length)
{
	return text && strspn(text, "0123456789abcdef") == length && !text[length];
}

char *random_hex(char *text, size_t length)
{
	AUTO_FREE unsigned char *bytes = zalloc(length / 2);

	randombytes_buf(bytes, length / 2);
	return sodium_bin2hex(text, length + 1, bytes, length / 2);
}

bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), tail = strlen(suffix);

	return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

size_t character_length(const char *text)
{
	unsigned char lead = (unsigned char)*text;
	size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
	json_auto_t *valid = NULL;

	if (lead < 0x80)
		return 1;
	/* jansson judges, because it is jansson that has to accept the text in the end. */
	valid = json_stringn(text, strnlen(text, length));
	return valid ? length : 0;
}

unsigned int unsafe_character(const char *text)
{
	const unsigned char *byte = (const unsigned char *)text;
	unsigned int code;

	if (byte[0] < 0x20 || byte[0] == 0x7f)
		return byte[0];
	if (byte[0] == 0xc2 && byte[1] >= 0x80 && byte[1] <= 0x9f)
		return byte[1];
	if (byte[0] != 0xe2 || !character_length(text))
		return 0;
	/* Zero-width characters, line separators and the bidirectional controls. */
	code = 0x2000 | (byte[1] & 0x3fu) << 6 | (byte[2] & 0x3fu);
	if ((code >= 0x200b && code <= 0x200f) || (code >= 0x2028 && code <= 0x202e) ||
	    (code >= 0x2060 && code <= 0x2069))
		return code;
	return 0;
}

size_t plain_length(const char *text)
{
	const char *end = text;

	while (*end >= ' ' && *end <= '~' && *end != '"' && *end != '\'' && *end != '\\')
		end++;
	return (size_t)(end - text);
}

/* Copies `text` with unsafe bytes as \xNN, and a backslash before each character of `special`. */
static char *escape(const char *text, const char *special)
{
	size_t plain = plain_length(text);
	char *escaped = must(malloc(plain + strlen(text + plain) * 4 + 1));
	char *out = mempcpy(escaped, text, plain);

	for (text += plain; *text;) {
		size_t length = character_length(text);

		if (!length || unsafe_character(text)) {
			for (size_t i = 0; i < MAX(length, 1); i++)
				out += sprintf(out, "\\x%02x", (unsigned char)*text++);
			continue;
		}
		if (strchr(special, *text))
			*out++ = '\\';
		out = mempcpy(out, text, length);
		text += length;
	}
	*out = '\0';
	return escaped;
}

char *text_for_terminal(const char *text)
{
	return escape(text, "");
}

char *text_in_quotes(const char *text)
{
	AUTO_FREE char *escaped = escape(text, "\\\"");

	return format_text("\"%s\"", escaped);
}

char *text_for_shell(const char *text)
{
	AUTO_FREE char *escaped = escape(text, "\\'");
	bool plain = *text;

	if (strcmp(escaped, text) != 0)
		return format_text("$'%s'", escaped);
	for (const char *c = text; *c; c++)
		plain &= isalnum((unsigned char)*c) || strchr("/._-+:,=@%", *c);
	return plain ? TAKE(escaped) : format_text("'%s'", text);
}

static size_t edit_distance(const char *a, const char *b)
{
	enum {
		LONGEST = 64
	};
	size_t row[LONGEST + 1], columns = strnlen(b, LONGEST);

	for (size_t j = 0; j <= columns; j++)
		row[j] = j;
	for (size_t i = 0; i < strnlen(a, LONGEST); i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < columns; j++) {
			size_t replace = diagonal + (tolower((unsigned char)a[i]) !=
						     tolower((unsigned char)b[j]));

			diagonal = row[j + 1];
			row[j + 1] = MIN(replace, MIN(row[j], row[j + 1]) + 1);
		}
	}
	return row[columns];
}

void nearest_offer(struct nearest *nearest, const char *candidate)
{
	size_t distance = edit_distance(nearest->word, candidate);

	if (!nearest->best || distance < nearest->distance) {
		nearest->best = candidate;
		nearest->distance = distance;
	}
}

int find_name(const char *const *names, size_t count, const char *word)
{
	for (size_t i = 0; word && i < count; i++)
		if (names[i] && strcmp(names[i], word) == 0)
			return (int)i;
	return -1;
}
