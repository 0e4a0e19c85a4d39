/* Queues calls, starts so many at a time, and sees that each is answered once at most. */
#include "mcp/calls.h"

#include <string.h>

void mcp_deliver(struct mcp_session *session, struct mcp_batch *batch, json_t *message)
{
	/* Plain JSON-RPC has null for an id that could not be read, which later revisions forbid.
	 */
	if (session->initialized && session->agreed < MCP_LAST_HANDSHAKE &&
	    json_object_get(message, "error") && !rpc_id(message))
		json_object_set_new(message, "id", json_null());
	if (batch)
		json_array_append(batch->responses, message);
	else
		session->hooks->send(session->owner, message);
	json_decref(message);
}

void mcp_leave_batch(struct mcp_session *session, struct mcp_batch *batch)
{
	if (!batch || --batch->open)
		return;
	if (json_array_size(batch->responses))
		session->hooks->send(session->owner, batch->responses);
	json_decref(batch->responses);
	free(batch);
}

/* Nothing more is sent for a call after this. `response` is NULL for none at all. */
static void close_call(struct mcp_session *session, struct mcp_call *call, json_t *response)
{
	if (response)
		mcp_deliver(session, call->batch, response);
	mcp_leave_batch(session, TAKE(call->batch));
	call->cancelled = true;
}

static void drop_call(struct mcp_session *session, struct mcp_call *call)
{
	vec_remove(&session->calls, call);
	json_decref(call->id);
	json_decref(call->input);
	free(call);
}

void mcp_cancel_call(struct mcp_session *session, struct mcp_call *call, json_t *response)
{
	close_call(session, call, response);
	if (call->started)
		session->hooks->stop(session->owner, call);
	else
		drop_call(session, call);
}

/* Calls start in order, so those that have started are the first in the list. */
static void start_calls(struct mcp_session *session)
{
	for (size_t i = 0; i < session->calls.count && i < session->max_running;) {
		struct mcp_call *call = session->calls.items[i];
		int code = call->started ? 0 : session->hooks->start(session->owner, call);

		call->started = code == 0;
		if (call->started)
			i++;
		else
			mcp_cancel_call(session, call,
					rpc_error(call->id, RPC_INTERNAL_ERROR,
						  "Cannot start the call: %s", strerror(-code)));
	}
}

struct mcp_call *mcp_find_call(const struct mcp_session *session, const json_t *id)
{
	vec_each(call, &session->calls)
		if (!(*call)->cancelled && json_equal((*call)->id, id))
			return *call;
	return NULL;
}

json_t *mcp_queue_call(struct mcp_request *request, const struct manifest *tool)
{
	struct mcp_session *session = request->session;
	json_t *input = json_object_get(request->params, "arguments");
	struct mcp_call *call;

	if (input && !json_is_object(input) && !json_is_null(input))
		return rpc_error(request->id, RPC_INVALID_PARAMS,
				 "\"arguments\" has to be an object");
	if (session->calls.count >= session->max_running + MCP_MAX_WAITING)
		return rpc_error(request->id, RPC_INTERNAL_ERROR,
				 "Too many calls: %zu are running and %d are waiting",
				 session->max_running, MCP_MAX_WAITING);
	call = zalloc(sizeof(*call));
	*call = (struct mcp_call){
		.id = json_incref(request->id),
		.tool = tool,
		.input = json_is_object(input) ? json_incref(input) : json_object(),
		.revision = request->revision,
		.batch = request->batch,
	};
	if (call->batch)
		call->batch->open++;
	vec_push(&session->calls, call);
	start_calls(session);
	return NULL;
}

void mcp_end_call(struct mcp_session *session, struct mcp_call *call, json_t *response)
{
	close_call(session, call, response);
	drop_call(session, call);
	start_calls(session);
}

void mcp_abandon(struct mcp_session *session, const char *why)
{
	for (size_t i = session->calls.count; i--;) {
		struct mcp_call *call = session->calls.items[i];

		if (!call->cancelled)
			mcp_cancel_call(session, call,
					rpc_error(call->id, RPC_INTERNAL_ERROR,
						  "The call was %s: %s",
						  call->started ? "cut off" : "not started", why));
	}
}

void mcp_session_free(struct mcp_session *session)
{
	while (session->calls.count) {
		close_call(session, session->calls.items[0], NULL);
		drop_call(session, session->calls.items[0]);
	}
	free(session->calls.items);
	rpc_reader_free(&session->reader);
}
