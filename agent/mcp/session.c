/* Tells requests, notifications and batches apart, and hands each to its place. */
#include "mcp/session.h"

#include <string.h>

#include "base/json.h"
#include "mcp/methods.h"

static void notice(struct mcp_session *session, const char *name, const json_t *params)
{
	struct mcp_call *call = mcp_find_call(session, json_object_get(params, "requestId"));

	if (call && !strcmp(name, "notifications/cancelled"))
		mcp_cancel_call(session, call, NULL);
}

static void handle(struct mcp_session *session, struct mcp_batch *batch, json_t *message)
{
	struct mcp_request request = { session, batch, rpc_id(message),
				       json_object_get(message, "params") };
	const char *defect = rpc_defect(message), *name = json_get_text(message, "method");
	json_t *response = NULL;

	/* The server asks nothing. To answer a stray response could start an endless exchange. */
	if (!name && (json_object_get(message, "result") || json_object_get(message, "error")))
		return;
	if (defect || !name)
		response =
			rpc_error(request.id, RPC_INVALID_REQUEST, "Invalid request: %s", defect);
	else if (request.id)
		response = mcp_answer(&request, name);
	else
		notice(session, name, request.params);
	if (response)
		mcp_deliver(session, batch, response);
}

static void accept_message(void *owner, json_t *message)
{
	struct mcp_session *session = owner;
	struct mcp_batch *batch;
	json_t *member;
	size_t index;

	if (session->agreed != MCP_ANNOTATIONS || !json_array_size(message)) {
		handle(session, NULL, message);
		return;
	}
	if (json_array_size(message) > MCP_MAX_BATCH) {
		mcp_deliver(session, NULL,
			    rpc_error(NULL, RPC_INVALID_REQUEST,
				      "Invalid request: a batch holds at most %d messages",
				      MCP_MAX_BATCH));
		return;
	}
	batch = zalloc(sizeof(*batch));
	*batch = (struct mcp_batch){ json_array(), 1 };
	json_array_foreach(message, index, member)
		handle(session, batch, member);
	mcp_leave_batch(session, batch);
}

static void refuse_line(void *owner, json_t *response)
{
	mcp_deliver(owner, NULL, response);
}

void mcp_receive(struct mcp_session *session, const char *data, size_t size)
{
	session->reader.accept = accept_message;
	session->reader.refuse = refuse_line;
	session->reader.owner = session;
	rpc_feed(&session->reader, data, size);
}
