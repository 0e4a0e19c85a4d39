/* The agent's part in the call of a declared tool: the gate, the approval and the log. */
#pragma once

#include "daemon/session.h"

int toolgate_consider(struct requester *client, struct request *request);
int toolgate_admit(struct requester *client, struct request *request);
int toolgate_log_step(struct requester *client, struct request *request);

/*
 * A call that waits for a person has a session with one request, and no sandbox. Its client gets
 * the request's id at once, and the verdict in a second message.
 */
int toolgate_ask(struct requester *client, struct request *request);

/* Each may free the session. */
void toolgate_tick(struct session *session);
void toolgate_abandon(struct session *session);
