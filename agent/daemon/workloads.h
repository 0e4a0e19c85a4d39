/* Sandboxes around cgroups that pinfold did not make: attached by hand, or named in the config. */
#pragma once

#include "daemon/session.h"

int workload_attach(struct requester *client, struct request *request);
int workload_detach(struct requester *client, struct request *request);

/* Confines the cgroups that the kernel has found, and lets their held programs start. */
void workloads_receive(struct agent *agent);

/* reload.c */
int workloads_reload(struct requester *client, struct request *request);

/* Rereads the config and the policies. After a failure the old ones are still in force. */
int agent_reload(struct agent *agent, json_t *report, struct error *error);

/* Brings the workloads into line with the config that the daemon has started with. */
int workloads_start(struct agent *agent, struct error *error);

/* A cgroup, with rules that are ready to be put in force. */
struct candidate {
	struct cgroup cgroup;
	char *relative;
	json_t *terms;
	json_t *creation;
	pid_t inside;
};

void candidate_free(struct candidate *candidate);

/* Refuses a cgroup that cannot be confined, with the reason. */
int candidate_open(struct candidate *candidate, const struct agent *agent, const char *relative,
		   struct error *error);
int candidate_compile(struct candidate *candidate, const struct agent *agent,
		      const struct config *config, const struct policy *policy, json_t *terms,
		      struct error *error);

/* Attaches to it, or swaps its rules. Returns the session, or NULL. */
struct session *candidate_apply(struct candidate *candidate, struct agent *agent,
				struct error *error);
