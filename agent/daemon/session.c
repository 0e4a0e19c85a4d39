/* Creates a sandbox, admits its first process, and takes it down. */
#include "daemon/session.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/places.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/denials.h"

#define ID_LENGTH 12

static void session_free(struct session **owner)
{
	struct session *session = TAKE(*owner);

	if (!session)
		return;
	if (session->cgroup.path)
		agent_remove_cgroup(session->agent, session->id, &session->cgroup, &session->rules);
	controllers_remove(&session->controllers);
	resolver_stop(&session->resolver);
	journal_free(&session->journal);
	rules_free(&session->rules);
	filter_free(&session->filter);
	json_decref(session->start);
	json_decref(session->tmpdir);
	json_decref(session->last_record);
	free(session->last_event.items);
	free(session->id);
	free(session);
}

static json_t *copy_members(const json_t *object, const char *const *keys, size_t count)
{
	json_t *copy = json_object();

	for (size_t i = 0; i < count; i++)
		if (json_object_get(object, keys[i]))
			json_object_set(copy, keys[i], json_object_get(object, keys[i]));
	return copy;
}

#define MEMBERS(object, ...)                                                                       \
	copy_members(object, (const char *[]){ __VA_ARGS__ },                                      \
		     ARRAY_SIZE(((const char *[]){ __VA_ARGS__ })))

static bool valid_creation(const struct agent *agent, const json_t *body)
{
	const char *id = json_get_text(body, "id"), *tmpdir = json_get_text(body, "tmpdir");

	return id && strlen(id) == ID_LENGTH && strspn(id, "0123456789abcdef") == ID_LENGTH &&
	       tmpdir && ends_with(tmpdir, id) && json_get_text(body, "policy") &&
	       json_is_object(json_object_get(body, "labels")) &&
	       json_is_string(json_array_get(json_object_get(body, "command"), 0)) &&
	       (agent->peer.uid == 0 || json_get_integer(body, "uid") == agent->peer.uid);
}

static json_t *common_members(const json_t *body)
{
	const char *program =
		json_string_value(json_array_get(json_object_get(body, "command"), 0));
	json_t *common = json_pack("{ss}", "sandbox", json_get_text(body, "id"));

	json_object_update_new(common, MEMBERS(body, "policy", "labels", "uid"));
	json_object_set_new(common, "tool", json_string(basename(program)));
	return common;
}

/* Limits alone are a reason for cgroups, also at `rootless`. */
static int make_cgroups(struct session *session, const char *log, struct error *error)
{
	AUTO_FREE char *name = format_text("pinfold-%s", session->id);
	struct agent *agent = session->agent;
	int code = 0;

	if (agent->kernel || placement_uses_v2(&agent->placement)) {
		json_t *note = json_copy(session->tmpdir), *v1 = json_array();

		for (int limit = 0; limit < CONTROLLER_COUNT; limit++)
			if (agent->placement.v1_parents[limit])
				json_array_append_new(
					v1, json_text(agent->placement.v1_parents[limit]));
		json_object_update_new(note, json_pack("{sO so}", "common", session->journal.common,
						       "v1Parents", v1));
		json_set_bytes(note, "log", log);
		code = agent_make_cgroup(agent, session->id, note, &session->cgroup, error);
		session->key = session->cgroup.id;
	}
	return code < 0 ? code
			: controllers_apply(&session->controllers, &agent->placement,
					    &session->cgroup, name, agent->limits, error);
}

static int confine(struct session *session, const json_t *body, struct error *error)
{
	struct agent *agent = session->agent;
	AUTO_CLOSE int netns = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	struct vantage caller = { netns, agent->peer.uid, agent->peer.gid };
	struct attachment attachment = { 0 };
	int code = rules_from_json(&session->rules, json_object_get(body, "rules"), error);

	if (code < 0)
		return code;
	filter_from_json(&session->filter, json_object_get(body, "filter"));
	session->mounts = json_get_bool(body, "mounts");
	session->resolver = (struct resolver){ &agent->loop,
					       &session->journal,
					       { agent->kernel, &session->rules, session->key } };
	code = resolver_start(&session->resolver, &caller, body, &attachment, error);
	return code < 0 ? code
			: kernel_confine(agent->kernel, &session->cgroup, &session->rules,
					 attachment, error);
}

/* Where the log is required, a launch that cannot be logged does not happen. */
static int log_now(struct session *session, enum record_type type, json_t *members,
		   struct error *error)
{
	journal_add(&session->journal, type, members);
	return journal_flush(&session->journal) < 0 && session->agent->log.settings.required
		       ? fail(error, -EIO, "%s", session->journal.problem.text)
		       : 0;
}

int session_create(struct agent *agent, struct request *request)
{
	CLEANUP(session_free) struct session *session = NULL;
	AUTO_FREE char *log = place_log();
	const json_t *body = request->body;
	json_t *created;
	int code;

	if (!valid_creation(agent, body))
		return fail(&request->error, -EINVAL, "malformed request for a sandbox");
	code = agent->log.path ? 0 : log_open(&agent->log, log, NULL, &request->error);
	if (code == 0)
		code = log_permits_launch(&agent->log, &request->error);
	if (code < 0)
		return code;
	session = zalloc(sizeof(*session));
	session->agent = agent;
	session->id = copy_text(json_get_text(body, "id"));
	session->start = MEMBERS(body, "command", "directory", "directoryHex");
	session->tmpdir = MEMBERS(body, "tmpdir", "tmpdirHex", "uid", "gid");
	session->landlock_abi = (int)json_get_integer(body, "landlockAbi");
	journal_init(&session->journal, &agent->log, take_fd(&request->fd), common_members(body));
	memcpy(session->rules.limits, agent->limits, sizeof(agent->limits));
	code = make_cgroups(session, log, &request->error);
	if (code == 0 && agent->kernel)
		code = confine(session, body, &request->error);
	if (code < 0)
		return code;
	created = json_pack("{ss}", "level", level_names[agent->level]);
	json_object_update_new(created, MEMBERS(body, "gaps", "policyHash", "landlockAbi"));
	code = log_now(session, RECORD_SANDBOX_CREATED, created, &request->error);
	if (code == 0)
		agent->session = TAKE(session);
	return code;
}

static pid_t pid_of(int pidfd)
{
	AUTO_FREE char *path = format_text("/proc/self/fdinfo/%d", pidfd),
		       *info = read_small_file(AT_FDCWD, path);
	const char *line = info ? strstr(info, "\nPid:") : NULL;

	return line ? (pid_t)strtol(line + strlen("\nPid:"), NULL, 10) : -1;
}

/* Otherwise a client could aim denials at a setuid program, or at a process that is not its own. */
static bool may_admit(const struct agent *agent, pid_t pid)
{
	return pid > 0 && process_status(pid, "NoNewPrivs") == 1 &&
	       process_status(pid, "Threads") == 1 &&
	       (agent->peer.uid == 0 || process_status(pid, "Uid") == agent->peer.uid);
}

int session_admit(struct agent *agent, struct request *request)
{
	struct session *session = agent->session;
	pid_t pid = pid_of(request->fd);
	int code = 0;

	if (!session->start || !may_admit(agent, pid))
		return fail(
			&request->error, -EPERM,
			"a sandbox admits one process: single-threaded, the client's own, and with no_new_privs");
	if (session->cgroup.path)
		code = cgroup_admit(&session->cgroup, pid);
	if (code == 0)
		code = controllers_admit(&session->controllers, pid);
	/* If it is still alive, the id was still its own. */
	if (code == 0 && pidfd_send_signal(request->fd, 0, NULL, 0) < 0)
		code = last_error();
	if (code < 0)
		return fail_code(&request->error, code, "cannot move the command into its cgroup");
	json_object_set_new(session->start, "process",
			    json_pack("{si sI sO}", "pid", pid, "ppid",
				      (json_int_t)process_status(pid, "PPid"), "uid",
				      json_object_get(session->journal.common, "uid")));
	session->started_ms = monotonic_ms();
	code = log_now(session, RECORD_TOOL_START, TAKE(session->start), &request->error);
	session->tool = code < 0 ? 0 : pid;
	return code;
}

int session_kill(struct agent *agent, struct request *request)
{
	int code = agent->session->cgroup.path ? cgroup_empty(&agent->session->cgroup) : 0;

	return code < 0 ? fail_code(&request->error, code, "cannot end the sandbox's processes")
			: 0;
}

void session_on_event(struct session *session, const struct event *event, size_t size)
{
	CLEANUP(denial_free) struct denial denial = { 0 };
	const char *timeless = (const char *)event + sizeof(event->time);

	if (event->subject == SUBJECT_LOOKUP) {
		resolver_note_asker(&session->resolver, event->endpoint.port,
				    event_process(event) ?: json_null());
		return;
	}
	size -= sizeof(event->time);
	if (size == session->last_event.count &&
	    !memcmp(timeless, session->last_event.items, size) &&
	    session->journal.repeatable == session->last_record &&
	    journal_repeat_denial(&session->journal, 1))
		return;
	session->last_event.count = 0;
	if (!denial_from_event(session, event, &denial))
		return;
	journal_add_denial(&session->journal, &denial);
	json_decref(session->last_record);
	session->last_record = json_incref(session->journal.repeatable);
	vec_reserve(&session->last_event, size);
	memcpy(session->last_event.items, timeless, size);
	session->last_event.count = size;
}

static struct sandbox kernel_counts(const struct session *session)
{
	return session->agent->kernel ? kernel_sandbox_counts(session->agent->kernel, session->key)
				      : (struct sandbox){ 0 };
}

void session_tick(struct session *session)
{
	struct sandbox counts = kernel_counts(session);

	if (counts.lost > session->kernel_losses)
		journal_add_loss(&session->journal, counts.lost - session->kernel_losses,
				 "the ring buffer was full");
	session->kernel_losses = counts.lost;
	limits_log_new_bites(&session->bites, &session->journal, &session->rules,
			     &session->controllers, &counts);
	upstream_tick(session->resolver.upstream);
	journal_flush(&session->journal);
}

static void log_end(struct session *session, const json_t *outcome)
{
	json_t *end = MEMBERS(outcome, "status", "abandoned"),
	       *usage = MEMBERS(outcome, "userMs", "systemMs", "maxRssBytes");
	uint64_t peak = controllers_peak_memory(&session->controllers);
	struct sandbox counts = kernel_counts(session);

	if (json_get_bool(outcome, "timedOut") && session->rules.limits[LIMIT_TIME])
		limits_log(&session->journal, &session->rules, LIMIT_TIME, SOURCE_AGENT, NULL, 1);
	if (json_get_integer(outcome, "signal"))
		json_object_update_new(end, MEMBERS(outcome, "signal"));
	json_object_set_new(usage, "wallMs", json_integer(monotonic_ms() - session->started_ms));
	if (peak)
		json_object_set_new(usage, "peakMemoryBytes", json_integer((json_int_t)peak));
	if (counts.key)
		json_object_update_new(usage,
				       json_pack("{sI sI}", "tasks", (json_int_t)counts.forks + 1,
						 "programs", (json_int_t)counts.execs));
	json_object_set_new(end, "usage", usage);
	journal_add(&session->journal, RECORD_TOOL_END, end);
}

static void finish(struct agent *agent, const json_t *outcome, json_t *report)
{
	struct session *session = agent->session;
	int code = session->cgroup.path ? cgroup_empty(&session->cgroup) : 0;
	uint64_t skipped = agent->kernel ? kernel_skipped_runs(agent->kernel) : 0;

	while (code == 0 && agent->kernel && kernel_read_events(agent->kernel) > 0)
		journal_flush(&session->journal);
	session_tick(session);
	if (session->tool)
		log_end(session, outcome);
	if (code == 0 && json_get_bool(outcome, "abandoned"))
		rundir_remove_tmpdir(session->tmpdir);
	if (code == 0) {
		controllers_remove(&session->controllers);
		code = session->cgroup.path ? agent_remove_cgroup(agent, session->id,
								  &session->cgroup, &session->rules)
					    : 0;
	}
	if (code < 0)
		fail_code(&session->journal.problem, code,
			  "the sandbox stays, confined, until a later run can remove its cgroup");
	journal_add(&session->journal, RECORD_SANDBOX_DESTROYED,
		    skipped ? json_pack("{sI}", "skippedRuns", (json_int_t)skipped) : NULL);
	journal_flush(&session->journal);
	journal_report(&session->journal, report);
	session_free(&agent->session);
}

int session_finish(struct agent *agent, struct request *request)
{
	finish(agent, request->body, request->reply);
	return 0;
}

void session_abandon(struct agent *agent)
{
	json_auto_t *outcome = json_pack("{sb}", "abandoned", true), *unread = json_object();

	finish(agent, outcome, unread);
}
