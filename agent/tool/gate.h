/* A call's line to the agent, which has the host's rules for tools, its approvers and the log. */
#pragma once

#include "daemon/embedded.h"
#include "tool/call.h"
#include "tool/cancel.h"

struct gate {
	const struct caller *caller;
	struct config config;
	struct embedded_agent embedded; /* if no daemon answers */
	json_t *about;			/* the members that each of the call's records has */
	bool needs_approval;
};

/* The gate has to be closed also after a failure. `caller` is NULL if no call is to be made. */
int gate_open(struct gate *gate, const struct caller *caller, struct error *error);
void gate_close(struct gate *gate);
#define AUTO_GATE CLEANUP(gate_close)

/* Any request, with or without a call. Takes the reference to it. `reply` may be NULL. */
int gate_ask(const struct gate *gate, json_t *request, json_t **reply, struct error *error);

/* Whether the principal may use the tool, for a listing. It logs nothing. */
bool gate_permits(struct gate *gate, const struct manifest *tool);

/* Says what the requests that follow are about. */
void gate_address(struct gate *gate, const char *call, const char *tool, const json_t *labels);

/* These two fail with -EACCES if the answer is no, and have logged that. */
int gate_admit(struct gate *gate, const struct manifest *tool, struct error *error);
int gate_await_approval(struct gate *gate, const struct call *call, struct cancel *cancel,
			struct error *error);

/* Fails if the agent is gone, or if the log is required and cannot take the record. */
int gate_log(struct gate *gate, enum call_step step, bool allowed, const char *reason,
	     struct error *error);
