/* The agent: it owns the BPF programs, the sandboxes' cgroups and the log. */
#pragma once

#include <sys/socket.h>

#include "audit/log.h"
#include "daemon/loop.h"
#include "daemon/rundir.h"
#include "kernel/controllers.h"
#include "kernel/kernel.h"
#include "policy/gaps.h"

struct session;

struct agent {
	struct loop loop;
	struct watch client;
	struct ucred peer;
	struct watch events;
	struct watch tick;

	bool greeted;
	int64_t limits[LIMIT_COUNT]; /* those that the client announced */
	struct placement placement;
	enum level level;
	enum collector collector;
	struct kernel *kernel; /* NULL at `rootless` */
	struct rundir rundir;
	unsigned int proof_sources; /* a bit for each source that the proof's denials came from */

	struct log log;
	struct session *session;
};

struct embedded_agent {
	pid_t pid;
	int socket;
};

/* Starts an agent for one client, which it serves until the socket is closed. */
int agent_embed(struct embedded_agent *embedded, struct error *error);

/* Hangs up, and returns once everything that the agent made is gone. */
void agent_dismiss(struct embedded_agent *embedded);

/* Finds the best level from `highest` down that a real denial proves. Adds to the list `proofs`. */
void agent_choose_level(struct agent *agent, enum level highest, enum level lowest, uint32_t cells,
			json_t *proofs);
void agent_on_event(void *owner, const struct event *event, size_t size);

/* Makes the cgroup "pinfold-NAME", where the placement says. Takes the reference to `note`. */
int agent_make_cgroup(struct agent *agent, const char *name, json_t *note, struct cgroup *cgroup,
		      struct error *error);

/* Ends its tasks and removes it. If that fails, its note and so the pins stay. */
int agent_remove_cgroup(struct agent *agent, const char *name, struct cgroup *cgroup,
			const struct rules *rules);
