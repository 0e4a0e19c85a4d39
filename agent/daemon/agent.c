/* The agent's process, and the table of all that a client may ask of it. */
#include "daemon/agent.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/json.h"
#include "base/message.h"
#include "base/process.h"
#include "base/text.h"
#include "daemon/session.h"

#define TICK_MS 250

void agent_on_event(void *owner, const struct event *event, size_t size)
{
	struct agent *agent = owner;

	if (agent->session && event->sandbox == agent->session->key)
		session_on_event(agent->session, event, size);
	else
		agent->proof_sources |= 1u << event->source;
}

static void on_events(void *owner)
{
	struct agent *agent = owner;

	/* A look-up's refusals wait for the tick, so that they can share a record. */
	if (kernel_read_events(agent->kernel) > 0 && agent->session &&
	    agent->session->journal.repeatable == agent->session->last_record)
		journal_flush(&agent->session->journal);
}

static void on_tick(void *owner)
{
	struct agent *agent = owner;

	loop_timer_taken(&agent->tick);
	if (agent->session)
		session_tick(agent->session);
	log_tick(&agent->log);
}

int agent_make_cgroup(struct agent *agent, const char *name, json_t *note, struct cgroup *cgroup,
		      struct error *error)
{
	const char *mount = agent->placement.mount, *parent = agent->placement.parent;
	AUTO_FREE char *relative = NULL, *path = NULL;
	json_auto_t *owned = note;
	int code;

	if (!parent)
		return fail(error, -ENOENT, "cgroup v2 is not mounted");
	relative = format_text("%s/pinfold-%s", strcmp(parent, "/") ? parent : "", name);
	path = format_text("%s%s", mount, relative);
	json_set_bytes(owned, "cgroup", relative);
	code = rundir_add_note(&agent->rundir, name, json_incref(owned), error);
	if (code == 0)
		code = cgroup_create(cgroup, path, error);
	if (code < 0)
		rundir_remove_note(&agent->rundir, name);
	return code;
}

int agent_remove_cgroup(struct agent *agent, const char *name, struct cgroup *cgroup,
			const struct rules *rules)
{
	uint64_t key = cgroup->id;
	int code = cgroup_empty(cgroup);

	if (code == 0)
		code = cgroup_remove(cgroup);
	cgroup_close(cgroup);
	if (code < 0)
		return code;
	if (agent->kernel)
		kernel_release(agent->kernel, key, rules);
	rundir_remove_note(&agent->rundir, name);
	return 0;
}

static int level_named(const json_t *request, const char *key)
{
	return find_name(level_names, LEVEL_COUNT, json_get_text(request, key));
}

static int handle_hello(struct agent *agent, struct request *request)
{
	int highest = level_named(request->body, "highest"),
	    lowest = level_named(request->body, "lowest"), code;
	long long cells = json_get_integer(request->body, "cells");
	int64_t in_cgroups[LIMIT_COUNT] = { 0 };
	json_t *proofs;

	if (highest < 0 || lowest < 0 || cells < 0 || cells > AUTOMATON_MAX_CELLS)
		return fail(&request->error, -EINVAL, "malformed greeting");
	proofs = json_array();
	limits_from_json(agent->limits, json_object_get(request->body, "limits"));
	placement_find(&agent->placement, agent->peer.pid, agent->limits);
	for (int limit = 0; limit < CONTROLLER_COUNT; limit++)
		in_cgroups[limit] = agent->placement.available[limit] ? agent->limits[limit] : 0;
	agent_choose_level(agent, (enum level)highest, (enum level)lowest, (uint32_t)cells, proofs);
	agent->greeted = true;
	json_object_update_new(request->reply,
			       json_pack("{ss so so}", "level", level_names[agent->level],
					 "cgroupLimits", limits_to_json(in_cgroups), "proofs",
					 proofs));
	agent->tick = (struct watch){ -1, on_tick, agent };
	code = loop_add_timer(&agent->loop, &agent->tick, TICK_MS);
	if (code == 0 && agent->kernel) {
		agent->events = (struct watch){ kernel_event_fd(agent->kernel), on_events, agent };
		code = loop_add(&agent->loop, &agent->events);
	}
	return code < 0 ? fail_code(&request->error, code, "cannot watch for events") : 0;
}

enum stage {
	STAGE_NEW,
	STAGE_GREETED,
	STAGE_SANDBOX,
};

static const struct {
	const char *name;
	enum stage stage;
	int (*handle)(struct agent *agent, struct request *request);
} requests[] = {
	{ "hello", STAGE_NEW, handle_hello },	     { "create", STAGE_GREETED, session_create },
	{ "admit", STAGE_SANDBOX, session_admit },   { "kill", STAGE_SANDBOX, session_kill },
	{ "finish", STAGE_SANDBOX, session_finish },
};

static int dispatch(struct agent *agent, struct request *request)
{
	enum stage stage = agent->session   ? STAGE_SANDBOX
			   : agent->greeted ? STAGE_GREETED
					    : STAGE_NEW;
	const char *name = json_get_text(request->body, "request");

	for (size_t i = 0; name && i < ARRAY_SIZE(requests); i++)
		if (!strcmp(requests[i].name, name) && requests[i].stage == stage)
			return requests[i].handle(agent, request);
	return fail(&request->error, -EINVAL, "the agent does not expect that request");
}

static void on_client(void *owner)
{
	struct agent *agent = owner;
	struct request request = { .fd = -1 };

	if (message_receive(agent->client.fd, &request.body, &request.fd) < 0) {
		agent->loop.done = true;
		return;
	}
	request.reply = json_object();
	if (dispatch(agent, &request) < 0)
		json_object_set_new(request.reply, "error", json_text(request.error.text));
	message_send(agent->client.fd, request.reply, -1);
	json_decref(request.body);
	release_fd(&request.fd);
}

static int serve(int client)
{
	struct agent agent = { .client = { client, on_client, &agent } };
	socklen_t size = sizeof(agent.peer);
	int code = getsockopt(client, SOL_SOCKET, SO_PEERCRED, &agent.peer, &size) < 0
			   ? last_error()
			   : loop_open(&agent.loop);

	if (code == 0)
		code = loop_add(&agent.loop, &agent.client);
	if (code == 0)
		code = loop_run(&agent.loop);
	if (agent.session)
		session_abandon(&agent);
	rundir_remove(&agent.rundir);
	kernel_close(agent.kernel);
	placement_free(&agent.placement);
	log_close(&agent.log);
	return code;
}

/* Nothing aimed at the caller's job or terminal may end the agent before it has cleaned up. */
static void detach(int socket)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "pinfold-agent");
	close_other_fds(&socket, 1);
	release_stream(STDIN_FILENO);
	release_stream(STDOUT_FILENO);
	if (!getenv("PINFOLD_DEBUG"))
		release_stream(STDERR_FILENO);
}

int agent_embed(struct embedded_agent *embedded, struct error *error)
{
	int pair[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(error, "cannot create a socket pair");
	pid = fork();
	if (pid == 0) {
		detach(pair[1]);
		_exit(serve(pair[1]) < 0);
	}
	release_fd(&pair[1]);
	if (pid < 0) {
		release_fd(&pair[0]);
		return fail_errno(error, "cannot start the agent");
	}
	*embedded = (struct embedded_agent){ pid, pair[0] };
	return 0;
}

void agent_dismiss(struct embedded_agent *embedded)
{
	if (embedded->pid <= 0)
		return;
	release_fd(&embedded->socket);
	if (wait_for(embedded->pid) != 0 && geteuid() == 0)
		rundir_sweep();
	embedded->pid = 0;
}
