/*
 * Runs a target on each file of its corpus, as a unit test. The product has to refuse the files
 * whose names start with "bad-", and take the others.
 */
#include <libgen.h>

#include "../unit/unit.h"
#include "base/text.h"
#include "fuzz.h"

#define MAX_BYTES (1 << 20)

bool fuzz_picks(size_t index, size_t count)
{
	return true;
}

static void replay(void **state)
{
	const char *path = *state;
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_FREE char *data = NULL;
	size_t size = 0;

	check(read_all(fd, MAX_BYTES, &data, &size) == 0, "%s", path);
	check(fuzz_feed(data, size) == !starts_with(strrchr(path, '/'), "/bad-"), "%s", path);
}

int main(int argc, char **argv)
{
	AUTO_FREE char *here = getcwd(NULL, 0),
		       *corpus = format_text("%s/tests/fuzz/corpus/%s", here, basename(argv[0]));
	AUTO_STRINGS strings inputs = directory_entries(corpus, "", "");
	AUTO_FREE struct CMUnitTest *tests = zalloc(sizeof(*tests) * (inputs.count + 1));

	require(inputs.count && chdir(getenv("TMPDIR") ?: "/tmp") == 0, "%s", corpus);
	fuzz_enter();
	for (size_t i = 0; i < inputs.count; i++)
		tests[i] = (struct CMUnitTest){ strrchr(inputs.items[i], '/') + 1, replay,
						.initial_state = inputs.items[i] };
	return _cmocka_run_group_tests(corpus, tests, inputs.count, NULL, NULL);
}
