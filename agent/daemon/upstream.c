/* Runs c-ares in the agent's loop. */
#include "daemon/upstream.h"

#include <sys/select.h>

#include <ares.h>
#include <arpa/nameser.h>
#include <ctype.h>
#include <sodium.h>
#include <string.h>

#define TIMEOUT_MS 2000
#define TRIES 2

struct connection {
	struct watch watch;
	struct upstream *upstream;
};

struct upstream {
	const struct loop *loop;
	ares_channel channel;
	VEC(struct connection *) connections;
	strings suffixes;
};

static void on_ready(void *owner)
{
	const struct connection *connection = owner;

	ares_process_fd(connection->upstream->channel, connection->watch.fd,
			connection->watch.writing ? connection->watch.fd : ARES_SOCKET_BAD);
}

static void on_socket(void *owner, ares_socket_t fd, int reading, int writing)
{
	struct upstream *upstream = owner;
	struct connection *connection;

	for (size_t i = 0; i < upstream->connections.count; i++) {
		connection = upstream->connections.items[i];
		if (connection->watch.fd == fd) {
			loop_remove(upstream->loop, &connection->watch);
			upstream->connections.items[i] =
				upstream->connections.items[--upstream->connections.count];
			free(connection);
			break;
		}
	}
	if (!reading && !writing)
		return;
	connection = zalloc(sizeof(*connection));
	*connection = (struct connection){ { fd, on_ready, connection, writing }, upstream };
	vec_push(&upstream->connections, connection);
	loop_add(upstream->loop, &connection->watch);
}

static void read_suffixes(struct upstream *upstream)
{
	struct ares_options options;
	int mask;

	if (ares_save_options(upstream->channel, &options, &mask) != ARES_SUCCESS)
		return;
	for (int i = 0; i < options.ndomains; i++) {
		char *suffix = format_text(".%s", options.domains[i]);

		for (char *c = suffix; *c; c++)
			*c = *c == '.' && !c[1] ? '\0' : (char)tolower((unsigned char)*c);
		vec_push(&upstream->suffixes, suffix);
	}
	ares_destroy_options(&options);
}

struct upstream *upstream_open(const struct loop *loop)
{
	AUTO_FREE struct upstream *upstream = zalloc(sizeof(*upstream));
	struct ares_options options = { .timeout = TIMEOUT_MS,
					.tries = TRIES,
					.sock_state_cb = on_socket,
					.sock_state_cb_data = upstream };

	upstream->loop = loop;
	if (ares_library_init(ARES_LIB_INIT_ALL) != ARES_SUCCESS ||
	    ares_init_options(&upstream->channel, &options,
			      ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB) !=
		    ARES_SUCCESS)
		return NULL;
	read_suffixes(upstream);
	return TAKE(upstream);
}

void upstream_close(struct upstream *upstream)
{
	if (!upstream)
		return;
	ares_destroy(upstream->channel);
	strings_free(&upstream->suffixes);
	free(upstream->connections.items);
	free(upstream);
}

const strings *upstream_search_suffixes(const struct upstream *upstream)
{
	return &upstream->suffixes;
}

struct asking {
	upstream_callback *done;
	void *owner;
};

static void on_answer(void *argument, int status, int timeouts, unsigned char *message, int size)
{
	AUTO_FREE struct asking *asking = argument;

	asking->done(asking->owner, status == ARES_SUCCESS ? message : NULL, (size_t)size);
}

void upstream_ask(struct upstream *upstream, const char *name, int type, upstream_callback *done,
		  void *owner)
{
	struct asking *asking;
	unsigned char *query;
	int size;

	if (ares_create_query(name, ns_c_in, type, (unsigned short)randombytes_random(), 1, &query,
			      &size, 0) != ARES_SUCCESS) {
		done(owner, NULL, 0);
		return;
	}
	asking = zalloc(sizeof(*asking));
	*asking = (struct asking){ done, owner };
	ares_send(upstream->channel, query, size, on_answer, asking);
	ares_free_string(query);
}

void upstream_tick(struct upstream *upstream)
{
	if (upstream)
		ares_process_fd(upstream->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}
