/* One sandbox as the agent sees it, from `create` to `finish`. */
#pragma once

#include "daemon/agent.h"
#include "daemon/limits.h"
#include "daemon/resolver.h"
#include "policy/syscalls.h"

struct request {
	json_t *body;
	int fd; /* the descriptor that came with it, or -1; a handler may take it */
	json_t *reply;
	struct error error;
};

struct session {
	struct agent *agent;
	char *id;
	json_t *start;	/* the members of tool_execution_start, until the tool has started */
	json_t *tmpdir; /* its path and its owner, as a note has them */
	pid_t tool;
	int64_t started_ms;

	struct rules rules;
	struct filter filter;
	bool mounts; /* masks and read-only mounts refuse things too */
	int landlock_abi;
	struct cgroup cgroup;
	uint64_t key;
	struct controllers controllers;
	struct resolver resolver;

	struct journal journal;
	VEC(char) last_event; /* if it was a denial */
	json_t *last_record;  /* the one that it gave */
	struct logged_bites bites;
	uint64_t kernel_losses; /* those that have been logged */
};

int session_create(struct agent *agent, struct request *request);
int session_admit(struct agent *agent, struct request *request);
int session_kill(struct agent *agent, struct request *request);
int session_finish(struct agent *agent, struct request *request);

/* For a client that has gone without finishing. */
void session_abandon(struct agent *agent);

void session_on_event(struct session *session, const struct event *event, size_t size);
void session_tick(struct session *session);
