/* A connection to the agent. Whatever is at its other end is trusted as far as its uid, no more. */
#pragma once

#include <sys/socket.h>

#include "daemon/agent.h"
#include "daemon/outlet.h"

enum client_stage {
	STAGE_NEW,
	STAGE_GREETED,
	STAGE_SANDBOX,
	STAGE_WAITING, /* it is only being sent to: records, or a reply that takes time */
};

struct requester {
	struct agent *agent;
	struct watch socket;
	struct ucred peer;
	int64_t connected_ms;
	enum client_stage stage;

	int64_t limits[LIMIT_COUNT]; /* those that it announced */
	struct placement placement;
	char *cgroups; /* the text of the peer's /proc/PID/cgroup */
	struct session *session;

	struct outlet watching;
	bool watches_all;
};

struct request {
	json_t *body;
	int fd; /* the descriptor that came with it, or -1; a handler may take it */
	json_t *reply;
	struct error error;
};

/* A handler returns this if it has replied itself, or will. */
#define REQUEST_REPLIED 1

/* Takes the descriptor. */
int client_add(struct agent *agent, int socket);

/* Takes the reference to `reply`. A client that does not read its replies is hung up on. */
void client_reply(const struct requester *client, json_t *reply);

bool client_in_group(const struct requester *client, gid_t group);

/* Root and the reader group see every user's sandboxes. */
bool client_sees_all(const struct requester *client);

/* False for a tool of `run`, and for root in any sandbox. A user in a workload is still a user. */
bool client_is_unconfined(const struct requester *client);

/* The sandbox whose `id` a request has, if the client may know of it. */
struct session *client_find_session(const struct requester *client, struct request *request,
				    bool to_change);

void clients_tick(struct agent *agent);

/* Passes records to those who watch, and may see what belongs to `owner`. */
void clients_show(struct agent *agent, uid_t owner, const json_t *records, const char *lines);

/* requests.c */
int request_dispatch(struct requester *client, struct request *request);

/*
 * Takes the reference to `record`. If the log cannot take it, this fails where the log is required,
 * and otherwise gives the reply a `problem`.
 */
int client_log(struct requester *client, struct request *request, json_t *record);
