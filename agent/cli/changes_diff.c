/* pinfold changes diff: git's patch format, with the hunks from diff(1). */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/changes.h"
#include "cli/cli.h"

#define DIFF_PROGRAM "/usr/bin/diff"
#define MAX_COMPARED_BYTES (16 << 20)

struct differ {
	const struct stage *stage;
	bool raw;
	int status;
};

/* One side of a comparison. */
struct version {
	const char *path;
	const struct snapshot *file;
};

/* Quoted as git does it, where it has to be. */
static char *patch_name(const struct differ *differ, const char *prefix, const char *path)
{
	const char *shown = shown_path(differ->stage, path);
	AUTO_FREE char *name = format_text("%s%s", prefix, shown + (*shown == '/'));
	AUTO_FREE char *safe = text_for_terminal(name);
	char *quoted, *out;

	if (!strcmp(safe, name) && !strpbrk(name, "\"\\ "))
		return TAKE(name);
	out = stpcpy(quoted = zalloc(strlen(name) * 4 + 3), "\"");
	for (const unsigned char *in = (const unsigned char *)name; *in; in++)
		out += sprintf(out,
			       *in < ' ' || *in > '~'	   ? "\\%03o"
			       : *in == '"' || *in == '\\' ? "\\%c"
							   : "%c",
			       *in);
	*out = '"';
	return quoted;
}

/* Until a commit, the old contents are only in the real file. */
static int open_real(const struct stage *stage, const struct version *version)
{
	AUTO_OPENED(real);
	AUTO_SNAPSHOT(now);
	int code = reach_open(&stage->host, version->path, &real) ?: snapshot_describe(&real, &now);

	if (code < 0 || (real.fd >= 0 && !real.readable && !version->file->content))
		return code ?: -EACCES;
	return snapshot_same_content(&now, version->file) ? take_fd(&real.fd) : -ESTALE;
}

static int open_version(const struct stage *stage, const struct version *version)
{
	const struct snapshot *file = version->file;
	AUTO_CLOSE int fd = -ENOENT;

	if (S_ISREG(file->mode)) {
		if (file->content)
			fd = blob_open(stage, file->content);
		return fd == -ENOENT ? open_real(stage, version) : take_fd(&fd);
	}
	fd = memfd_create("text", MFD_CLOEXEC);
	if (fd < 0)
		return last_error();
	return (file->content ? write_all(fd, file->content, strlen(file->content)) : 0)
		       ?: take_fd(&fd);
}

static void print_output(char *line, size_t length, bool raw)
{
	if (raw) {
		fwrite(line, 1, length, stdout);
		return;
	}
	for (char *piece = line; piece < line + length;) {
		size_t size = strcspn(piece, "\t\n");
		char separator = piece[size];
		AUTO_FREE char *text = must(strndup(piece, size)), *safe = text_for_terminal(text);

		piece += size + 1;
		fputs(safe, stdout);
		if (separator)
			putchar(separator);
		else if (piece <= line + length)
			fputs("\\x00", stdout);
	}
}

static _Noreturn void exec_diff(const int files[2], char *const labels[2], int output)
{
	static char *const environment[] = { "LC_ALL=C", NULL };

	/* As standard input and by descriptor 3, so that it has no need to reach either by name. */
	if (dup2(output, STDOUT_FILENO) >= 0 && dup2(files[0], STDIN_FILENO) >= 0 &&
	    dup2(files[1], 3) >= 0 && fcntl(3, F_SETFD, 0) == 0)
		execle(DIFF_PROGRAM, "diff", "-u", "-L", labels[0], "-L", labels[1], "-",
		       "/proc/self/fd/3", NULL, environment);
	_exit(2);
}

static int run_diff(const int files[2], char *const labels[2], bool raw)
{
	AUTO_FILE FILE *output = NULL;
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	int ends[2], status;
	ssize_t length;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	output = must(fdopen(ends[0], "r"));
	child = fork();
	if (child == 0)
		exec_diff(files, labels, ends[1]);
	close(ends[1]);
	if (child < 0)
		return last_error();
	while ((length = getline(&line, &capacity, output)) > 0)
		print_output(line, (size_t)length, raw);
	status = wait_for(child);
	return status >= 0 && WIFEXITED(status) && WEXITSTATUS(status) <= 1 ? 0 : -ENOEXEC;
}

/* diff(1) opens its second file anew, which a mode could forbid. So it gets copies. */
static int copy_version(const struct stage *stage, const struct version *version)
{
	AUTO_CLOSE int source = open_version(stage, version);
	AUTO_CLOSE int copy = memfd_create("version", MFD_CLOEXEC);
	char digest[DIGEST_LENGTH + 1];
	int code;

	if (source < 0 || copy < 0)
		return source < 0 ? source : last_error();
	code = content_pour(source, copy, digest);
	if (code < 0)
		return code;
	if (S_ISREG(version->file->mode) && strcmp(digest, version->file->content ?: "") != 0)
		return -EBADMSG;
	return lseek(copy, 0, SEEK_SET) < 0 ? last_error() : take_fd(&copy);
}

static void print_hunks(struct differ *differ, const struct version *old, const struct version *new)
{
	AUTO_FREE char *from =
		old->file->mode ? patch_name(differ, "a/", old->path) : copy_text("/dev/null");
	AUTO_FREE char *to =
		new->file->mode ? patch_name(differ, "b/", new->path) : copy_text("/dev/null");
	AUTO_CLOSE int first = -1;
	AUTO_CLOSE int second = -1;
	int code;

	if (old->file->size > MAX_COMPARED_BYTES || new->file->size > MAX_COMPARED_BYTES) {
		printf("Binary files %s and %s differ\n", from, to);
		return;
	}
	first = copy_version(differ->stage, old);
	second = copy_version(differ->stage, new);
	code = first < 0 ? first
	       : second < 0
		       ? second
		       : run_diff((int[]){ first, second }, (char *[]){ from, to }, differ->raw);
	if (code == 0)
		return;
	fflush(stdout);
	differ->status = complain(EXIT_NO, "cannot compare %s: %s", old->path,
				  code == -ESTALE    ? "it has changed since the run"
				  : code == -EBADMSG ? "its stored copy is damaged"
				  : code == -ENOEXEC ? DIFF_PROGRAM " failed"
						     : strerror(-code));
}

static unsigned int patch_mode(const struct snapshot *file)
{
	return S_ISLNK(file->mode) ? S_IFLNK : file->mode;
}

static void print_pair(struct differ *differ, struct version old, struct version new)
{
	AUTO_FREE char *a = patch_name(differ, "a/", old.path),
		       *b = patch_name(differ, "b/", new.path);
	AUTO_FREE char *from = patch_name(differ, "", old.path),
		       *to = patch_name(differ, "", new.path);
	bool same = snapshot_same_content(old.file, new.file), renamed = strcmp(from, to) != 0;

	if (same && !renamed && old.file->mode == new.file->mode)
		return;
	printf("diff --git %s %s\n", a, b);
	if (!old.file->mode)
		printf("new file mode %06o\n", patch_mode(new.file));
	else if (!new.file->mode)
		printf("deleted file mode %06o\n", patch_mode(old.file));
	else if (old.file->mode != new.file->mode)
		printf("old mode %06o\nnew mode %06o\n", old.file->mode, new.file->mode);
	if (renamed)
		printf("similarity index 100%%\nrename from %s\nrename to %s\n", from, to);
	if (!same)
		print_hunks(differ, &old, &new);
}

/* A patch knows only files and symlinks. */
static struct version version_of(const struct change *change, enum side side)
{
	static const struct snapshot nothing;
	const struct snapshot *file = &change->sides[side];

	return (struct version){ change->path,
				 S_ISREG(file->mode) || S_ISLNK(file->mode) ? file : &nothing };
}

int print_diff(const struct stage *stage, const changes *list, bool raw)
{
	static const struct snapshot nothing;
	struct differ differ = { stage, raw };

	vec_each(change, list) {
		struct version old = version_of(change->partner ?: change, BEFORE),
			       new = version_of(change, AFTER), none = { change->path, &nothing };

		if (change_kind(change) == KIND_NONE)
			continue;
		if (change_kind(change) == KIND_REPLACED) {
			print_pair(&differ, old, none);
			old = none;
		}
		print_pair(&differ, old, new);
	}
	return differ.status;
}
