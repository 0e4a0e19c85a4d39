/* The surroundings of a fuzz target, the same under libFuzzer and in a replay. */
#include "fuzz.h"

#include <fcntl.h>
#include <getopt.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "landlock.h"

#define MAX_WORDS 32
#define MAX_OUTPUT (256 << 20)

char *fuzz_directory;

void fuzz_fail(const char *condition, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	dprintf(STDERR_FILENO, "expected %s: ", condition);
	vdprintf(STDERR_FILENO, format, args);
	dprintf(STDERR_FILENO, "\n");
	va_end(args);
	abort();
}

static void allow(const struct landlock *ruleset, const char *path, unsigned int rights)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);

	require(fd >= 0 && landlock_allow(ruleset, fd, rights) == 0, "%s", path);
}

static void confine(void)
{
	struct landlock ruleset;

	require(landlock_open(&ruleset, ~0u) == 0, "a kernel with Landlock");
	allow(&ruleset, "/", LANDLOCK_READ | LANDLOCK_LIST | LANDLOCK_EXECUTE);
	allow(&ruleset, "/dev/null", LANDLOCK_WRITE);
	allow(&ruleset, ".", LANDLOCK_WRITE);
	allow(&ruleset, fuzz_directory, LANDLOCK_WRITE);
	require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && landlock_enforce(&ruleset) == 0,
		"%m");
	landlock_close(&ruleset);
}

static void leave(void)
{
	remove_tree(fuzz_directory);
}

static void set_place(const char *variable, const char *name)
{
	AUTO_FREE char *path = path_join(fuzz_directory, name);

	setenv(variable, path, true);
}

void fuzz_enter(void)
{
	char name[] = "scratch-XXXXXX";

	fuzz_directory = mkdtemp(name) ? realpath(name, NULL) : NULL;
	require(fuzz_directory, "%m");
	atexit(leave);
	unsetenv("SUDO_UID");
	setenv("TMPDIR", fuzz_directory, true);
	set_place("HOME", "home");
	set_place("XDG_CONFIG_HOME", "config");
	set_place("PINFOLD_STATE_DIR", "state");
	set_place("PINFOLD_SOCKET", "agent.sock");
	confine();
}

bool fuzz_feed(const void *data, size_t size)
{
	AUTO_FREE char *copy = zalloc(size + 1);

	return fuzz_one(memcpy(copy, data, size), size);
}

char *fuzz_file(const char *name, const void *data, size_t size)
{
	char *path = path_join(fuzz_directory, name);
	AUTO_FREE char *parent = path_parent(path);
	AUTO_CLOSE int fd = -1;

	/* Truncating a file would make ext4 flush it. */
	unlink(path);
	make_directories(parent, 0700);
	fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	require(write_all(fd, data, size) == 0, "%s", path);
	return path;
}

/* The sanitizers report to the descriptor of standard error, so only its stream is replaced. */
int fuzz_command(int (*command)(int argc, char **argv), const char *const *words, char **output)
{
	AUTO_CLOSE int printed = memfd_create("output", 0), before = dup(STDOUT_FILENO);
	AUTO_FREE char *complaints = NULL;
	char *argv[MAX_WORDS] = { 0 };
	FILE *errors = stderr;
	int argc, status;
	size_t size;

	for (argc = 0; words[argc]; argc++)
		argv[argc] = (char *)words[argc];
	fflush(stdout);
	dup2(printed, STDOUT_FILENO);
	stderr = must(open_memstream(&complaints, &size));
	optind = 0;
	status = command(argc, argv);
	fclose(stderr);
	stderr = errors;
	fflush(stdout);
	dup2(before, STDOUT_FILENO);
	require_safe_text(complaints);
	lseek(printed, 0, SEEK_SET);
	require(read_all(printed, MAX_OUTPUT, output, NULL) == 0, "%s prints too much", words[0]);
	return status;
}

void require_safe_text(const char *text)
{
	for (const char *at = text; *at; at += character_length(at))
		require(character_length(at) && (*at == '\n' || !unsafe_character(at)), "%s", text);
}

void require_json_lines(const char *text)
{
	for (const char *end; *text; text = end + 1) {
		json_auto_t *value = NULL;

		end = strchr(text, '\n');
		value = end ? json_loadb(text, (size_t)(end - text), JSON_ALLOW_NUL, NULL) : NULL;
		require(json_is_object(value), "%s", text);
	}
}
