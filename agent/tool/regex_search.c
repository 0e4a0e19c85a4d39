/* Runs a compiled expression. No instruction is visited twice for one character. */
#include <ctype.h>

#include "tool/regex_program.h"

#define NO_CHARACTER UINT32_MAX

struct search {
	const struct regex *regex;
	uint32_t before;
	uint32_t next;
	size_t turn;
	size_t *seen_in;     /* for each instruction, the last turn that reached it */
	VEC(size_t) pending; /* threads that have yet to be followed at this place */
	VEC(size_t) advanced;
};

uint32_t next_code_point(const char **text)
{
	uint32_t code = (unsigned char)*(*text)++;
	int more = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : code >= 0xc0;

	if (more)
		code &= 0x3fu >> more;
	for (; more && (**text & 0xc0) == 0x80; more--)
		code = code << 6 | (*(*text)++ & 0x3f);
	return code;
}

static bool is_word(uint32_t code)
{
	return code < 0x80 && (isalnum((int)code) || code == '_');
}

static bool in_set(const struct regex *regex, const struct instruction *set, uint32_t code)
{
	for (size_t i = set->first; i < set->first + set->count; i++)
		if (code >= regex->ranges.items[i].low && code <= regex->ranges.items[i].high)
			return !set->negated;
	return set->negated;
}

static bool goes_on(const struct search *search, const struct instruction *instruction)
{
	switch (instruction->opcode) {
	case RE_START:
		return search->before == NO_CHARACTER;
	case RE_END:
		return search->next == NO_CHARACTER;
	case RE_BOUNDARY:
		return (is_word(search->before) != is_word(search->next)) != instruction->negated;
	default:
		return instruction->opcode == RE_FORK;
	}
}

/* Returns whether a thread has reached the end of the program. */
static bool follow_threads(struct search *search, int64_t *budget)
{
	while (search->pending.count) {
		size_t place = search->pending.items[--search->pending.count];
		const struct instruction *instruction;

		if (place == search->regex->program.count)
			return true;
		if (search->seen_in[place] == search->turn)
			continue;
		search->seen_in[place] = search->turn;
		instruction = &search->regex->program.items[place];
		*budget -= 1 + (int64_t)instruction->count / 8;
		if (instruction->opcode == RE_SET &&
		    in_set(search->regex, instruction, search->next))
			vec_push(&search->advanced, place + 1);
		if (instruction->offset)
			vec_push(&search->pending, place + instruction->offset);
		if (goes_on(search, instruction))
			vec_push(&search->pending, place + 1);
	}
	return false;
}

bool regex_search(const struct regex *regex, const char *text, size_t size, int64_t *budget)
{
	AUTO_FREE size_t *seen_in = zalloc((regex->program.count + 1) * sizeof(*seen_in));
	struct search search = { regex, .next = NO_CHARACTER, .seen_in = seen_in };
	const char *end = text + size;
	bool found;

	*budget -= (int64_t)regex->program.count;
	do {
		search.turn++;
		search.before = search.next;
		search.next = text < end ? next_code_point(&text) : NO_CHARACTER;
		vec_push(&search.pending, 0);
		vec_each(place, &search.advanced)
			vec_push(&search.pending, *place);
		search.advanced.count = 0;
		found = follow_threads(&search, budget);
	} while (!found && search.next != NO_CHARACTER && *budget >= 0);
	free(search.pending.items);
	free(search.advanced.items);
	return found;
}
