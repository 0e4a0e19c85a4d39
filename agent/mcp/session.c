/* Answers MCP's methods, each in the revision that its request or the handshake named. */
#include "mcp/session.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "mcp/tools.h"

#define RESERVED "io.modelcontextprotocol/"
#define UNSUPPORTED_VERSION (-32022)

/* The tools do not change while a server runs, but the next server may have others. */
#define FRESH_FOR_MS 60000

static const char *const revisions[MCP_REVISION_COUNT] = { "2024-11-05", "2025-03-26", "2025-06-18",
							   "2025-11-25", "2026-07-28" };

struct mcp_batch {
	json_t *responses;
	size_t open; /* its unanswered calls, and one more while it is being read */
};

struct request {
	struct mcp_session *session;
	struct mcp_batch *batch;
	json_t *id;
	json_t *params;
	enum mcp_revision revision;
};

/* Takes the reference to `message`. */
static void deliver(struct mcp_session *session, struct mcp_batch *batch, json_t *message)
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

static void leave_batch(struct mcp_session *session, struct mcp_batch *batch)
{
	if (!batch || --batch->open)
		return;
	if (json_array_size(batch->responses))
		session->hooks->send(session->owner, batch->responses);
	json_decref(batch->responses);
	free(batch);
}

static json_t *server_info(const struct mcp_session *session)
{
	return json_pack("{ss ss}", "name", "pinfold", "version", session->version);
}

static json_t *complete(const struct request *request, json_t *result)
{
	if (request->revision >= MCP_STATELESS) {
		json_object_set_new(result, "resultType", json_string("complete"));
		if (!json_object_get(result, "_meta"))
			json_object_set_new(result, "_meta", json_object());
		json_object_set_new(json_object_get(result, "_meta"), RESERVED "serverInfo",
				    server_info(request->session));
	}
	return rpc_result(request->id, result);
}

static json_t *complete_cacheable(const struct request *request, json_t *result)
{
	if (request->revision >= MCP_STATELESS)
		json_object_update_new(result, json_pack("{si ss}", "ttlMs", FRESH_FOR_MS,
							 "cacheScope", "private"));
	return complete(request, result);
}

/* Nothing more is sent for a call after this. `response` is NULL for none at all. */
static void close_call(struct mcp_session *session, struct mcp_call *call, json_t *response)
{
	if (response)
		deliver(session, call->batch, response);
	leave_batch(session, TAKE(call->batch));
	call->cancelled = true;
}

static void drop_call(struct mcp_session *session, struct mcp_call *call)
{
	vec_remove(&session->calls, call);
	json_decref(call->id);
	json_decref(call->input);
	free(call);
}

static void cancel_call(struct mcp_session *session, struct mcp_call *call, json_t *response)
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
			cancel_call(session, call,
				    rpc_error(call->id, RPC_INTERNAL_ERROR,
					      "Cannot start the call: %s", strerror(-code)));
	}
}

static struct mcp_call *find_call(const struct mcp_session *session, const json_t *id)
{
	vec_each(call, &session->calls)
		if (!(*call)->cancelled && json_equal((*call)->id, id))
			return *call;
	return NULL;
}

static json_t *supported_versions(void)
{
	json_t *versions = json_array();

	for (size_t i = MCP_REVISION_COUNT; i--;)
		json_array_append_new(versions, json_string(revisions[i]));
	return versions;
}

static json_t *initialize(struct request *request)
{
	struct mcp_session *session = request->session;
	const char *wanted = json_get_text(request->params, "protocolVersion");
	int found;

	if (!wanted)
		return rpc_error(request->id, RPC_INVALID_PARAMS,
				 "\"protocolVersion\" has to be a string");
	found = find_name(revisions, MCP_STATELESS, wanted);
	session->agreed = found < 0 ? MCP_LAST_HANDSHAKE : (enum mcp_revision)found;
	session->initialized = true;
	return rpc_result(request->id, json_pack("{ss s{s{}} so ss*}", "protocolVersion",
						 revisions[session->agreed], "capabilities",
						 "tools", "serverInfo", server_info(session),
						 "instructions", session->instructions));
}

static json_t *ping(struct request *request)
{
	return complete(request, json_object());
}

static json_t *discover(struct request *request)
{
	return complete_cacheable(request,
				  json_pack("{so s{s{}} ss*}", "supportedVersions",
					    supported_versions(), "capabilities", "tools",
					    "instructions", request->session->instructions));
}

/* There is never anything to notify of, so a subscription is agreed for nothing and ends. */
static json_t *subscribe(struct request *request)
{
	json_auto_t *meta = json_pack("{sO}", RESERVED "subscriptionId", request->id);

	deliver(request->session, NULL,
		json_pack("{ss ss s{so s{}}}", "jsonrpc", "2.0", "method",
			  "notifications/subscriptions/acknowledged", "params", "_meta",
			  json_copy(meta), "notifications"));
	return complete(request, json_pack("{sO}", "_meta", meta));
}

static json_t *list_tools(struct request *request)
{
	const struct mcp_session *session = request->session;
	const json_t *cursor = json_object_get(request->params, "cursor");
	json_t *tools;

	if (cursor && !json_is_null(cursor))
		return rpc_error(request->id, RPC_INVALID_PARAMS,
				 "Invalid cursor: the list has only one page");
	tools = json_array();
	vec_each(tool, &session->catalogue->tools)
		if (!json_object_get(session->unlisted, tool->id))
			json_array_append_new(tools, mcp_describe_tool(tool, request->revision));
	return complete_cacheable(request, json_pack("{so}", "tools", tools));
}

static json_t *queue_call(struct request *request, const struct manifest *tool)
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

static json_t *call_tool(struct request *request)
{
	struct nearest nearest = { .word = json_get_text(request->params, "name") };
	AUTO_FREE char *name = NULL;

	if (!nearest.word)
		return rpc_error(request->id, RPC_INVALID_PARAMS, "\"name\" has to be a string");
	vec_each(tool, &request->session->catalogue->tools)
		if (!strcmp(tool->id, nearest.word))
			return queue_call(request, tool);
	nearest.word = name = format_text("%.80s", nearest.word);
	vec_each(tool, &request->session->catalogue->tools)
		nearest_offer(&nearest, tool->id);
	return rpc_error(request->id, RPC_INVALID_PARAMS, "Unknown tool: %s%s%s", name,
			 nearest.best ? "; the nearest is " : "", nearest.best ?: "");
}

static const struct method {
	const char *name;
	json_t *(*answer)(struct request *request); /* NULL if the answer comes later */
	enum mcp_revision first, last;
	bool opens; /* it may come before the handshake */
} methods[] = {
	{ "initialize", initialize, MCP_FIRST, MCP_STATELESS, true },
	{ "ping", ping, MCP_FIRST, MCP_LAST_HANDSHAKE, true },
	{ "server/discover", discover, MCP_STATELESS, MCP_STATELESS },
	{ "subscriptions/listen", subscribe, MCP_STATELESS, MCP_STATELESS },
	{ "tools/list", list_tools, MCP_FIRST, MCP_STATELESS },
	{ "tools/call", call_tool, MCP_FIRST, MCP_STATELESS },
};

/* Returns an error response, or NULL once the request has its revision. */
static json_t *find_revision(struct request *request, const struct method *method)
{
	const json_t *meta = json_object_get(request->params, "_meta");
	json_t *version = json_object_get(meta, RESERVED "protocolVersion"), *response;
	int found;

	if (!version && (request->session->initialized || method->opens)) {
		request->revision = request->session->agreed;
		return NULL;
	}
	if (!json_is_string(version))
		return rpc_error(request->id, RPC_INVALID_PARAMS,
				 "_meta needs the string \"" RESERVED
				 "protocolVersion\", unless `initialize` came first");
	found = find_name(revisions, MCP_REVISION_COUNT, json_string_value(version));
	if (found < 0) {
		response =
			rpc_error(request->id, UNSUPPORTED_VERSION, "Unsupported protocol version");
		json_object_set_new(json_object_get(response, "error"), "data",
				    json_pack("{so sO}", "supported", supported_versions(),
					      "requested", version));
		return response;
	}
	request->revision = (enum mcp_revision)found;
	if (!json_is_object(json_object_get(meta, RESERVED "clientCapabilities")))
		return rpc_error(request->id, RPC_INVALID_PARAMS,
				 "_meta needs the object \"" RESERVED "clientCapabilities\"");
	return NULL;
}

static json_t *answer(struct request *request, const char *name)
{
	if (find_call(request->session, request->id))
		return rpc_error(request->id, RPC_INVALID_REQUEST,
				 "Invalid request: a call with this id is under way");
	for (const struct method *method = methods; method < methods + ARRAY_SIZE(methods);
	     method++) {
		json_t *refusal;

		if (strcmp(method->name, name) != 0)
			continue;
		refusal = find_revision(request, method);
		if (refusal)
			return refusal;
		if (request->revision >= method->first && request->revision <= method->last)
			return method->answer(request);
	}
	return rpc_error(request->id, RPC_METHOD_NOT_FOUND, "Method not found: %.80s", name);
}

static void notice(struct mcp_session *session, const char *name, const json_t *params)
{
	struct mcp_call *call = find_call(session, json_object_get(params, "requestId"));

	if (call && !strcmp(name, "notifications/cancelled"))
		cancel_call(session, call, NULL);
}

static void handle(struct mcp_session *session, struct mcp_batch *batch, json_t *message)
{
	struct request request = { session, batch, rpc_id(message),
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
		response = answer(&request, name);
	else
		notice(session, name, request.params);
	if (response)
		deliver(session, batch, response);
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
		deliver(session, NULL,
			rpc_error(NULL, RPC_INVALID_REQUEST,
				  "Invalid request: a batch holds at most %d messages",
				  MCP_MAX_BATCH));
		return;
	}
	batch = zalloc(sizeof(*batch));
	*batch = (struct mcp_batch){ json_array(), 1 };
	json_array_foreach(message, index, member)
		handle(session, batch, member);
	leave_batch(session, batch);
}

static void refuse_line(void *owner, json_t *response)
{
	deliver(owner, NULL, response);
}

void mcp_receive(struct mcp_session *session, const char *data, size_t size)
{
	session->reader.accept = accept_message;
	session->reader.refuse = refuse_line;
	session->reader.owner = session;
	rpc_feed(&session->reader, data, size);
}

void mcp_finish(struct mcp_session *session, struct mcp_call *call, const json_t *outcome)
{
	struct request request = { session, .id = call->id, .revision = call->revision };

	if (!call->cancelled)
		close_call(
			session, call,
			complete(&request, mcp_call_result(call->tool, outcome, call->revision)));
	drop_call(session, call);
	start_calls(session);
}

void mcp_abandon(struct mcp_session *session, const char *why)
{
	for (size_t i = session->calls.count; i--;) {
		struct mcp_call *call = session->calls.items[i];

		if (!call->cancelled)
			cancel_call(session, call,
				    rpc_error(call->id, RPC_INTERNAL_ERROR, "The call was %s: %s",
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
