/* Answers one HTTP request a connection, and never waits for a client. */
#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "daemon/agent.h"

#define MAX_SCRAPES 32 /* a further connection takes the place of the oldest */
#define MAX_REQUEST_BYTES 8192
#define SCRAPE_MS 10000

struct scrape {
	struct agent *agent;
	struct watch socket;
	int64_t started_ms;
	char request[MAX_REQUEST_BYTES + 1];
	size_t received;
	char *response;
	const char *unsent;
};

static void drop(struct scrape *scrape)
{
	vec_remove(&scrape->agent->metrics.scrapes, scrape);
	loop_remove(&scrape->agent->loop, &scrape->socket);
	close(scrape->socket.fd);
	free(scrape->response);
	free(scrape);
}

/* That there is an answer at all shows the event loop alive. The reason names no path. */
static const char *print_health(FILE *body, struct agent *agent)
{
	struct error ignored;
	bool healthy = log_check(&agent->log, &ignored) == 0;

	fputs(healthy ? "ok\n" : "the audit log cannot be written\n", body);
	return healthy ? "200 OK" : "503 Service Unavailable";
}

static bool asks_for(const char *target, const char *path)
{
	return starts_with(target, path) && strcspn(target, " ?") == strlen(path);
}

/* Returns the status. */
static const char *print_body(FILE *body, struct agent *agent, const char *request)
{
	const char *space = strchr(request, ' ');

	if (!space || (!starts_with(request, "GET ") && !starts_with(request, "HEAD ")))
		return "405 Method Not Allowed";
	if (asks_for(space + 1, "/health"))
		return print_health(body, agent);
	if (!asks_for(space + 1, "/metrics")) {
		fputs("there are /metrics and /health\n", body);
		return "404 Not Found";
	}
	metrics_print(body, agent);
	return "200 OK";
}

static char *respond(const struct scrape *scrape, bool whole)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *body = must(open_memstream(&text, &size));
	const char *status = whole ? print_body(body, scrape->agent, scrape->request)
				   : "431 Request Header Fields Too Large";

	must(fclose(body) == 0 ? text : NULL);
	return format_text(
		"HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
		"Content-Length: %zu\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n%s",
		status, size, starts_with(scrape->request, "HEAD ") ? "" : text);
}

/* These return whether the connection is still of use. */
static bool send_response(struct scrape *scrape)
{
	ssize_t sent =
		send(scrape->socket.fd, scrape->unsent, strlen(scrape->unsent), MSG_NOSIGNAL);

	if (sent < 0 && errno != EAGAIN)
		return false;
	scrape->unsent += sent < 0 ? 0 : sent;
	scrape->socket.writing = *scrape->unsent;
	if (!*scrape->unsent)
		shutdown(scrape->socket.fd, SHUT_WR);
	loop_remove(&scrape->agent->loop, &scrape->socket);
	return loop_add(&scrape->agent->loop, &scrape->socket) == 0;
}

/* Whatever follows the request is read too, since closing on unread bytes resets a connection. */
static bool receive(struct scrape *scrape)
{
	size_t start = scrape->response ? 0 : scrape->received;
	ssize_t got =
		recv(scrape->socket.fd, scrape->request + start, MAX_REQUEST_BYTES - start, 0);
	bool whole;

	if (got <= 0 || scrape->response)
		return got > 0 || (got < 0 && errno == EAGAIN);
	scrape->received += (size_t)got;
	whole = strstr(scrape->request, "\r\n\r\n") || strstr(scrape->request, "\n\n");
	if (whole || scrape->received == MAX_REQUEST_BYTES)
		scrape->unsent = scrape->response = respond(scrape, whole);
	return true;
}

static void on_ready(void *owner)
{
	struct scrape *scrape = owner;

	if (!receive(scrape) || (scrape->unsent && *scrape->unsent && !send_response(scrape)))
		drop(scrape);
}

static void close_listener(struct agent *agent)
{
	struct watch *listener = &agent->metrics.listener;

	if (listener->ready) {
		loop_remove(&agent->loop, listener);
		close(listener->fd);
	}
	*listener = (struct watch){ 0 };
}

static void on_connection(void *owner)
{
	struct agent *agent = owner;
	struct metrics *metrics = &agent->metrics;
	int fd = accept4(metrics->listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct scrape *scrape;

	/* It would be ready again at once. A tick opens it anew. */
	if (fd < 0 && (errno == EMFILE || errno == ENFILE))
		close_listener(agent);
	if (fd < 0)
		return;
	if (metrics->scrapes.count == MAX_SCRAPES)
		drop(metrics->scrapes.items[0]);
	scrape = zalloc(sizeof(*scrape));
	*scrape = (struct scrape){ agent, { fd, on_ready, scrape }, monotonic_ms() };
	vec_push(&metrics->scrapes, scrape);
	if (loop_add(&agent->loop, &scrape->socket) < 0)
		drop(scrape);
}

/* Without IPV6_V6ONLY, [::] would take IPv4 too. */
static int open_listener(struct agent *agent)
{
	struct sockaddr_storage address;
	socklen_t size = endpoint_to_socket(&agent->metrics.address, &address);
	AUTO_CLOSE int fd =
		socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int on = 1, code;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    (address.ss_family == AF_INET6 &&
	     setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on)) < 0) ||
	    bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0)
		return last_error();
	agent->metrics.listener = (struct watch){ take_fd(&fd), on_connection, agent };
	code = loop_add(&agent->loop, &agent->metrics.listener);
	if (code < 0)
		close_listener(agent);
	return code;
}

void metrics_stop(struct agent *agent)
{
	close_listener(agent);
	while (agent->metrics.scrapes.count)
		drop(agent->metrics.scrapes.items[0]);
}

int metrics_listen(struct agent *agent, const struct endpoint *address, struct error *error)
{
	AUTO_FREE char *text = endpoint_to_text(address);
	int code;

	if (!memcmp(address, &agent->metrics.address, sizeof(*address)))
		return 0;
	metrics_stop(agent);
	agent->metrics.address = *address;
	code = address->port ? open_listener(agent) : 0;
	return code < 0 ? fail_code(error, code, "metrics: cannot listen on %s", text) : 0;
}

void metrics_tick(struct agent *agent)
{
	struct metrics *metrics = &agent->metrics;

	while (metrics->scrapes.count &&
	       monotonic_ms() - metrics->scrapes.items[0]->started_ms > SCRAPE_MS)
		drop(metrics->scrapes.items[0]);
	if (metrics->address.port && !metrics->listener.ready)
		open_listener(agent);
}
