/* Adds the filters to a command's own options. */
#include "cli/filters.h"

/* Above any value that a command gives an option of its own. */
#define FIRST_FILTER 0x10000

int next_option_or_filter(int argc, char **argv, const char *letters, const struct option *options,
			  struct query *query, struct error *error)
{
	VEC(struct option) all = { 0 };
	int found;

	for (; options->name; options++)
		vec_push(&all, *options);
	for (int i = 0; i < CRITERION_COUNT; i++)
		vec_push(&all, { criterion_names[i], required_argument, NULL, FIRST_FILTER + i });
	vec_push(&all, { 0 });
	do {
		found = next_option(argc, argv, letters, all.items, error);
		if (found >= FIRST_FILTER &&
		    query_add(query, (enum criterion)(found - FIRST_FILTER), optarg, error) < 0)
			found = '?';
	} while (found >= FIRST_FILTER);
	free(all.items);
	return found;
}
