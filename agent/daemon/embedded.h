/* The agent of one run, for a host with no daemon. */
#pragma once

#include "daemon/config.h"

struct embedded_agent {
	pid_t pid;
	int socket;
};

/* Starts an agent for one client, which it serves until the socket is closed. */
int agent_embed(struct embedded_agent *embedded, struct config *config, struct error *error);

/* Hangs up, and returns once everything that the agent made is gone. */
void agent_dismiss(struct embedded_agent *embedded);
