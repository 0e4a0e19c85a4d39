/* Attaches to a cgroup, on request or as it appears. */
#include "daemon/workloads.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "base/json.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "daemon/view.h"

#define ID_BYTES 6
#define ARRIVALS_AT_ONCE 64

void candidate_free(struct candidate *candidate)
{
	cgroup_close(&candidate->cgroup);
	free(candidate->relative);
	json_decref(candidate->terms);
	json_decref(candidate->creation);
}

/* One layer is left for a `run` inside. */
static bool nests_too_deep(const struct agent *agent, const char *relative)
{
	size_t around = 1;

	vec_each(session, &agent->sessions) {
		const char *other = json_get_text((*session)->note, "cgroup");

		around += (*session)->workload && strcmp(other, relative) != 0 &&
			  path_within(relative, other);
	}
	return around >= MAX_LAYERS;
}

int candidate_open(struct candidate *candidate, const struct agent *agent, const char *relative,
		   struct error *error)
{
	AUTO_FREE char *mount = cgroup_mount(NULL), *own = cgroup_of(getpid(), NULL),
		       *path = format_text("%s%s", mount, relative);
	const struct session *session;
	int code;

	if (!strcmp(relative, "/"))
		return fail(error, -EINVAL,
			    "the root cgroup holds the whole host, the agent included");
	if (own && path_within(own, relative))
		return fail(error, -EINVAL, "the cgroup %s holds the agent itself", relative);
	code = cgroup_open(&candidate->cgroup, path);
	if (code < 0)
		return fail_code(error, code, "the cgroup %s", relative);
	session = agent_find_key(agent, candidate->cgroup.id);
	if (session && !session->workload)
		return fail(error, -EEXIST, "the cgroup %s is that of the sandbox %s", relative,
			    session->id);
	if (!session && (agent->sessions.count >= MAX_SANDBOXES || nests_too_deep(agent, relative)))
		return fail(error, -E2BIG,
			    "the agent holds at most %d sandboxes, and nests %d workloads",
			    MAX_SANDBOXES, MAX_LAYERS - 1);
	candidate->relative = copy_text(relative);
	return 0;
}

int candidate_compile(struct candidate *candidate, const struct agent *agent,
		      const struct config *config, const struct policy *policy, json_t *terms,
		      struct error *error)
{
	/* A new workload's first process may be a runtime that has yet to set up its mounts. */
	bool awaited = kernel_sandbox_counts(agent->kernel, candidate->cgroup.id).flags &
		       SANDBOX_HOLDS_EXEC;

	if (!candidate->inside && !awaited)
		candidate->inside = cgroup_any_process(&candidate->cgroup);
	candidate->terms = json_incref(terms);
	candidate->creation = view_compile(&(struct view){ config, policy, terms, agent->level,
							   candidate->inside, agent->rundir.path },
					   error);
	return candidate->creation ? 0 : fail_within(error, -EINVAL, "%s", candidate->relative);
}

static void describe(json_t *note, const struct candidate *candidate, const char *id)
{
	long uid = candidate->inside ? process_status(candidate->inside, "Uid") : 0,
	     gid = candidate->inside ? process_status(candidate->inside, "Gid") : 0;

	json_object_update_new(candidate->creation,
			       json_pack("{ss so so}", "id", id, "tool",
					 json_text(basename(candidate->relative)), "labels",
					 json_incref(json_object_get(candidate->terms, "labels"))
						 ?: json_object()));
	json_object_update_new(note, json_pack("{sO sO sI sI sI}", "creation", candidate->creation,
					       "workload", candidate->terms, "key",
					       (json_int_t)candidate->cgroup.id, "uid",
					       (json_int_t)(uid < 0 ? 0 : uid), "gid",
					       (json_int_t)(gid < 0 ? 0 : gid)));
	json_set_bytes(note, "cgroup", candidate->relative);
}

/* Until its paths have been resolved from the inside, a configured workload's next program waits.
 */
static int confine(struct session *session, const struct candidate *candidate, struct error *error)
{
	bool holds = !candidate->inside && json_get_bool(candidate->terms, "configured");

	if (session_save(session, error) < 0)
		return -EIO;
	return session_confine(session, candidate->creation, candidate->inside ?: getpid(),
			       holds ? SANDBOX_HOLDS_EXEC : 0, error);
}

static struct session *attach(struct candidate *candidate, struct agent *agent, struct error *error)
{
	char id[ID_BYTES * 2 + 1];
	json_t *note = json_object();
	struct session *session;

	describe(note, candidate, random_hex(id, sizeof(id) - 1));
	session = session_new(agent, note);
	session->key = candidate->cgroup.id;
	cgroup_open(&session->cgroup, candidate->cgroup.path);
	if (confine(session, candidate, error) < 0) {
		/* What the kernel has closed for the agent stays closed. */
		if (session_counts(session).flags & SANDBOX_HOLDS_EXEC) {
			rundir_remove_note(&agent->rundir, id);
			session_free(&session);
		} else {
			session_detach(session, error->text);
		}
		return NULL;
	}
	session_log_created(session, error);
	return session;
}

/* Undoes what a swap that failed has done, so that the note and the kernel agree. */
static void roll_back(struct session *session, json_t *note, pid_t inside, bool holds)
{
	struct error ignored;

	json_object_update(session->note, note);
	session->workload = json_object_get(note, "workload");
	session_save(session, &ignored);
	session_confine(session, json_object_get(note, "creation"), inside ?: getpid(),
			holds ? SANDBOX_HOLDS_EXEC : 0, &ignored);
}

static int swap(struct session *session, struct candidate *candidate, struct error *error)
{
	json_auto_t *note = json_copy(session->note), *change = NULL;
	json_t *before = json_object_get(note, "creation");
	bool waited = session_counts(session).flags & SANDBOX_HOLDS_EXEC;

	describe(session->note, candidate, session->id);
	session->workload = candidate->terms;
	if (json_equal(before, candidate->creation) && !waited)
		return session_save(session, error);
	/* What has happened so far is explained by the rules that it happened under. */
	kernel_drain_events(session->agent->kernel);
	if (confine(session, candidate, error) < 0) {
		roll_back(session, note, candidate->inside, waited);
		return -EIO;
	}
	json_object_set(session->journal.common, "policy",
			json_object_get(candidate->creation, "policy"));
	if (waited && json_equal(json_object_get(before, "policyHash"),
				 json_object_get(candidate->creation, "policyHash")))
		return 0;
	change = json_pack("{sO ss}", "previousHash", json_object_get(before, "policyHash"), "mode",
			   session->watched.observes ? "observe" : "enforce");
	json_object_update_new(change,
			       JSON_MEMBERS(candidate->creation, "policyHash", "gaps", "baseline"));
	session_log(session, RECORD_POLICY_CHANGED, TAKE(change), error);
	return 0;
}

struct session *candidate_apply(struct candidate *candidate, struct agent *agent,
				struct error *error)
{
	struct session *session = agent_find_key(agent, candidate->cgroup.id);

	if (!session)
		return attach(candidate, agent, error);
	return swap(session, candidate, error) < 0 ? NULL : session;
}

static char *cgroup_of_unit(const char *unit, struct error *error)
{
	AUTO_STRINGS strings all = cgroup_list();
	AUTO_RULES struct rules patterns = { 0 };

	if (unit_add_patterns(&patterns, unit, 0, error) < 0 || rules_compile(&patterns, error) < 0)
		return NULL;
	vec_each(cgroup, &all)
		if (patterns_match(&patterns, *cgroup) >= 0)
			return copy_text(*cgroup);
	fail(error, 0, "the unit %s has no cgroup; is it running?", unit);
	return NULL;
}

/* It may be given with or without the place where cgroups are mounted. */
static char *cgroup_of_directory(const char *given)
{
	AUTO_FREE char *mount = cgroup_mount(NULL), *whole = path_join("/", given),
		       *path = path_resolve(whole, NULL);

	if (!path || !path_within(path, mount))
		return TAKE(path) ?: TAKE(whole);
	return copy_text(path[strlen(mount)] ? path + strlen(mount) : "/");
}

static char *wanted_cgroup(const json_t *body, struct error *error)
{
	AUTO_FREE char *directory = json_get_bytes(body, "cgroup");
	pid_t pid = (pid_t)json_get_integer(body, "pid");

	if (json_get_text(body, "unit"))
		return cgroup_of_unit(json_get_text(body, "unit"), error);
	fail(error, 0, "there is no process %d", pid);
	return directory ? cgroup_of_directory(directory) : cgroup_of(pid, NULL);
}

int workload_attach(struct requester *client, struct request *request)
{
	struct agent *agent = client->agent;
	struct error *error = &request->error;
	CLEANUP(candidate_free)
	struct candidate candidate = { .inside = (pid_t)json_get_integer(request->body, "pid") };
	json_auto_t *terms =
		JSON_MEMBERS(request->body, "policies", "mode", "workspace", "tolerate", "labels");
	AUTO_FREE char *relative = wanted_cgroup(request->body, error);
	AUTO_POLICY struct policy policy = { 0 };
	const struct session *session;

	if (!relative || candidate_open(&candidate, agent, relative, error) < 0)
		return -EINVAL;
	session = agent_find_key(agent, candidate.cgroup.id);
	if (session)
		return fail(error, -EEXIST, "the cgroup %s is attached already, as %s", relative,
			    session->id);
	if (log_permits_launch(&agent->log, error) < 0 ||
	    workload_load_policy(&policy, terms, error) < 0 ||
	    candidate_compile(&candidate, agent, agent->config, &policy, terms, error) < 0)
		return -EINVAL;
	session = candidate_apply(&candidate, agent, error);
	if (!session)
		return -EIO;
	json_object_update_new(request->reply, JSON_MEMBERS(candidate.creation, "id", "gaps"));
	return json_object_update_new(request->reply, JSON_MEMBERS(session->note, "cgroup"));
}

int workload_detach(struct requester *client, struct request *request)
{
	struct session *session = client_find_session(client, request, true);

	if (!session)
		return -ENOENT;
	if (!session->workload)
		return fail(
			&request->error, -EINVAL,
			"%s was started by `run`, and stays confined until it ends; `pinfold kill` ends it",
			session->id);
	session_detach(session, "detached");
	return 0;
}

/* Returns whether the workload may run. */
static bool confine_arrival(struct agent *agent, const struct arrival *arrival,
			    const char *relative)
{
	const struct workload *workload = config_match(agent->config, relative);
	const struct session *session = agent_find_key(agent, arrival->sandbox);
	CLEANUP(candidate_free) struct candidate candidate = { .inside = (pid_t)arrival->pid };
	struct error error;

	if (session && (!arrival->pid || !(session_counts(session).flags & SANDBOX_HOLDS_EXEC)))
		return true;
	if (!workload && !session) {
		kernel_release(agent->kernel, arrival->sandbox, &(struct rules){ 0 });
		return true;
	}
	fail(&error, 0, "%s is not in the config any more; run `pinfold reload`", relative);
	if (workload && candidate_open(&candidate, agent, relative, &error) == 0 &&
	    candidate_compile(&candidate, agent, agent->config, &workload->policy, workload->terms,
			      &error) == 0 &&
	    candidate_apply(&candidate, agent, &error))
		return true;
	fail_within(&error, 0, "a workload cannot be confined, so it does not start");
	if (arrival->pid)
		agent->warn(error.text);
	return false;
}

/* Returns false if it has to be tried again. */
static bool receive(struct agent *agent, struct arrival arrival)
{
	AUTO_CLOSE int held = arrival.pid ? pidfd_open((pid_t)arrival.pid, 0) : -1;
	AUTO_FREE char *relative = NULL,
		       *of_held = held < 0 ? NULL : cgroup_of((pid_t)arrival.pid, NULL);
	int code = cgroup_with_id(arrival.sandbox, &relative);

	if (code == -ESTALE && !agent_find_key(agent, arrival.sandbox))
		kernel_release(agent->kernel, arrival.sandbox, &(struct rules){ 0 });
	if (code < 0)
		return code == -ESTALE;
	if (!of_held || !path_within(of_held, relative)) {
		release_fd(&held);
		arrival.pid = 0;
	}
	pidfd_send_signal(held, confine_arrival(agent, &arrival, relative) ? SIGCONT : SIGKILL,
			  NULL, 0);
	return true;
}

void workloads_receive(struct agent *agent)
{
	struct arrival arrival;

	agent->arrivals = false;
	for (int i = 0; i < ARRIVALS_AT_ONCE && kernel_next_arrival(agent->kernel, &arrival); i++) {
		if (!receive(agent, arrival))
			break;
		kernel_forget_arrival(agent->kernel, &arrival);
	}
}
