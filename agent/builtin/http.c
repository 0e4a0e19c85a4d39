/* http.get and http.post, through the curl program, so that no launch has to load libcurl. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/process.h"
#include "base/text.h"
#include "builtin/bytes.h"
#include "builtin/programs.h"

#define USUAL_SECONDS 30
#define MAX_HEAD_BYTES (256 << 10)
#define FIRST_ERROR_STATUS 400
#define TOKEN_CHARACTERS                                                                           \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

/* These are files in the sandbox's private directory. Other users can read a command line. */
#define SENT_HEADERS "headers"
#define SENT_BODY "body"
#define RECEIVED_HEADS "heads"

static int write_header(FILE *file, const char *name, const json_t *value, struct error *error)
{
	const char *text = json_string_value(value);

	if (!*name || name[strspn(name, TOKEN_CHARACTERS)])
		return fail(error, -EINVAL, "input.headers: \"%.80s\" is no header's name", name);
	if (!text || strcspn(text, "\r\n") != json_string_length(value))
		return fail(error, -EINVAL, "input.headers.%.80s: must be one line of text", name);
	/* To curl, a name with a colon and no value means that the header is to be left out. */
	fprintf(file, text[strspn(text, " \t")] ? "%s: %s\n" : "%s;\n", name, text);
	return 0;
}

static bool has_header(json_t *headers, const char *wanted)
{
	const char *name;
	json_t *value;

	json_object_foreach(headers, name, value)
		if (!strcasecmp(name, wanted))
			return true;
	return false;
}

static int write_headers(const json_t *input, const char *body_type, struct error *error)
{
	json_t *headers = json_object_get(input, "headers"), *value;
	AUTO_FILE FILE *file = fopen(SENT_HEADERS, "we");
	const char *name;

	if (!file)
		return fail_errno(error, "cannot store the headers");
	json_object_foreach(headers, name, value)
		if (write_header(file, name, value, error) < 0)
			return -EINVAL;
	if (body_type && !has_header(headers, "Content-Type"))
		fprintf(file, "Content-Type: %s\n", body_type);
	return fflush(file) != 0 ? fail_errno(error, "cannot store the headers") : 0;
}

static int write_body(const json_t *input, const char **type, struct error *error)
{
	const json_t *value = json_object_get(input, "json");
	AUTO_CLOSE int fd = open(SENT_BODY, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	AUTO_BYTES struct bytes body = { 0 };
	int code;

	if (fd < 0)
		return fail_errno(error, "cannot store the body");
	if (value && json_object_get(input, "body"))
		return fail(error, -EINVAL, "input: has both body and json");
	if (value) {
		body.data = json_to_text(value, JSON_COMPACT);
		body.size = strlen(body.data);
	} else if (bytes_from_input(&body, input, "body", error) < 0) {
		return -EINVAL;
	}
	*type = value ? "application/json" : "application/octet-stream";
	code = write_all(fd, body.data, body.size);
	return code < 0 ? fail_code(error, code, "cannot store the body") : 0;
}

/* Returns the descriptor on which the response's body comes. */
static int start_curl(const json_t *input, bool post, pid_t *pid)
{
	AUTO_FREE char *seconds = format_text(
		"%.3f", json_number_value(json_object_get(input, "timeout")) ?: USUAL_SECONDS);
	// clang-format off
	const char *command[] = {
		"curl", "--disable", "--silent", "--show-error", "--globoff", "--compressed",
		"--proto", "=http,https", "--max-redirs", "5", "--max-time", seconds,
		"--header", ("@" SENT_HEADERS), "--dump-header", RECEIVED_HEADS,
		"--url", json_get_text(input, "url") ?: "",
		post ? "--data-binary" : "--location", post ? "@" SENT_BODY : NULL, NULL,
	};
	// clang-format on
	posix_spawn_file_actions_t actions;
	int ends[2], code;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	code = posix_spawnp(pid, command[0], &actions, NULL, (char **)command, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (code)
		close(ends[0]);
	return code ? -code : ends[0];
}

static void add_header(json_t *headers, char *line)
{
	char *value = line + strcspn(line, ":");
	AUTO_FREE char *joined = NULL;
	const char *earlier;

	if (!*value || line + strspn(line, TOKEN_CHARACTERS) != value)
		return;
	*value++ = '\0';
	value += strspn(value, " \t");
	for (char *letter = line; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	earlier = json_get_text(headers, line);
	joined = earlier ? format_text("%s, %s", earlier, value) : copy_text(value);
	json_object_set_new(headers, line, json_text(joined));
}

/* Redirects and interim responses each have a head. The last one counts. */
static int read_heads(json_t *output, struct error *error)
{
	AUTO_CLOSE int fd = open(RECEIVED_HEADS, O_RDONLY | O_CLOEXEC);
	AUTO_FREE char *text = NULL;
	int code = fd < 0 ? last_error() : read_all(fd, MAX_HEAD_BYTES, &text, NULL);
	char *rest = text;

	if (code < 0)
		return fail_code(error, code, "cannot read the response's headers");
	for (char *line; (line = strsep(&rest, "\r\n"));) {
		if (!starts_with(line, "HTTP/")) {
			add_header(json_object_get(output, "headers"), line);
			continue;
		}
		json_object_set_new(output, "status",
				    json_integer(strtol(line + strcspn(line, " "), NULL, 10)));
		json_object_set_new(output, "headers", json_object());
	}
	return 0;
}

/* curl's statuses for a bad URL, a failed look-up, a refused connection and a failed handshake. */
static bool nothing_was_sent(int status)
{
	static const char early[] = { 1, 2, 3, 5, 6, 7, 35, 58, 60, 77 };

	return WIFEXITED(status) && memchr(early, WEXITSTATUS(status), sizeof(early));
}

static int exchange(const json_t *input, bool post, json_t *output, struct error *error)
{
	json_auto_t *reading = JSON_MEMBERS(input, "maxBytes");
	const char *url = json_get_text(input, "url");
	pid_t pid = 0;
	AUTO_CLOSE int body = start_curl(input, post, &pid);
	ssize_t given;
	int status;

	if (body < 0)
		return fail_code(error, body, "cannot run curl, which the HTTP tools need");
	given = bytes_to_output(body, reading, output, "body");
	if (given < 0 || json_get_bool(output, "truncated"))
		kill(pid, SIGKILL);
	status = wait_for(pid);
	if (given >= 0 && (status == 0 || json_get_bool(output, "truncated")))
		return read_heads(output, error);
	if (post && !nothing_was_sent(status))
		return fail(error, -ECONNABORTED,
			    "no whole response came from %s, which may have acted on the request",
			    url);
	return fail(error, -EIO, "no whole response came from %s", url);
}

static int request(const json_t *input, bool post, json_t *output, struct error *error)
{
	const char *body_type = NULL, *url = json_get_text(input, "url") ?: "";
	long long status;
	int code;

	if (!*url || strlen(url) != json_string_length(json_object_get(input, "url")))
		return fail(error, -EINVAL, "input.url: is empty or has a NUL");
	if (chdir(getenv("TMPDIR") ?: "") < 0)
		return fail_errno(error, "cannot enter TMPDIR");
	if ((post && write_body(input, &body_type, error) < 0) ||
	    write_headers(input, body_type, error) < 0)
		return -EIO;
	code = exchange(input, post, output, error);
	if (code < 0)
		return code;
	/* A failed call is not replayed, so a busy server can be tried again. */
	status = json_get_integer(output, "status");
	return status >= FIRST_ERROR_STATUS
		       ? fail(error, -EREMOTEIO, "HTTP status %lld from %s", status, url)
		       : 0;
}

int builtin_http_get(const json_t *input, json_t *output, struct error *error)
{
	return request(input, false, output, error);
}

int builtin_http_post(const json_t *input, json_t *output, struct error *error)
{
	return request(input, true, output, error);
}
