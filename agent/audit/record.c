/* The fields of each kind of record, and their order. */
#include "audit/record.h"

#include <sys/utsname.h>
#include <time.h>

#include "base/json.h"

#define NANOSECONDS INT64_C(1000000000)

const char *const record_type_names[RECORD_TYPE_COUNT] = {
	[RECORD_SANDBOX_CREATED] = "sandbox_created",
	[RECORD_SANDBOX_DESTROYED] = "sandbox_destroyed",
	[RECORD_TOOL_START] = "tool_execution_start",
	[RECORD_TOOL_END] = "tool_execution_end",
	[RECORD_PERMISSION_CHECK] = "permission_check",
	[RECORD_PERMISSION_DENIED] = "permission_denied",
	[RECORD_LIMIT_EXCEEDED] = "resource_limit_exceeded",
	[RECORD_SECURITY_VIOLATION] = "security_violation",
	[RECORD_ESCALATION_REQUESTED] = "escalation_requested",
	[RECORD_ESCALATION_APPROVED] = "escalation_approved",
	[RECORD_ESCALATION_DENIED] = "escalation_denied",
	[RECORD_ESCALATION_REVOKED] = "escalation_revoked",
	[RECORD_EVENTS_LOST] = "events_lost",
	[RECORD_POLICY_CHANGED] = "policy_changed",
	[RECORD_AGENT_STARTED] = "agent_started",
	[RECORD_AGENT_STOPPED] = "agent_stopped",
	[RECORD_CHECKPOINT] = "checkpoint",
};

const char *const source_names[SOURCE_COUNT] = {
	[SOURCE_BPF_LSM] = "bpf-lsm",	    [SOURCE_LANDLOCK] = "landlock",
	[SOURCE_CGROUP_BPF] = "cgroup-bpf", [SOURCE_SECCOMP] = "seccomp",
	[SOURCE_MOUNT] = "mount",	    [SOURCE_RESOLVER] = "resolver",
	[SOURCE_AGENT] = "agent",	    [SOURCE_CAPABILITY] = "capability",
};

void denial_free(struct denial *denial)
{
	free(denial->target);
	free(denial->destination);
	free(denial->address);
	free(denial->domain);
	free(denial->limit);
	json_decref(denial->process);
}

static int64_t clock_now(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NANOSECONDS + now.tv_nsec;
}

int64_t record_boot_time(void)
{
	return clock_now(CLOCK_REALTIME) - clock_now(CLOCK_BOOTTIME);
}

json_t *record_timestamp(int64_t time)
{
	time_t seconds = time / NANOSECONDS;
	char text[sizeof("2000-01-01T00:00:00")];
	struct tm fields;

	strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &fields));
	return json_sprintf("%s.%06dZ", text, (int)(time % NANOSECONDS / 1000));
}

json_t *record_new(enum record_type type, json_t *common, uint64_t time)
{
	int64_t when = time ? record_boot_time() + (int64_t)time : clock_now(CLOCK_REALTIME);
	struct utsname system;
	json_t *record;

	uname(&system);
	record = json_pack("{so ss so}", "time", record_timestamp(when), "type",
			   record_type_names[type], "host", json_text(system.nodename));
	json_object_update(record, common);
	return record;
}

static void set_if(json_t *record, const char *key, bool condition)
{
	if (condition)
		json_object_set_new(record, key, json_true());
}

json_t *record_from_denial(const struct denial *denial, json_t *common)
{
	json_t *record = record_new(denial->type, common, denial->time);
	json_t *rule = json_pack("{ss}", "key", denial->cause.key);
	bool credential = is_credential_path(denial->target) ||
			  (denial->destination && is_credential_path(denial->destination));

	if (denial->process)
		json_object_set(record, "process", denial->process);
	json_object_set_new(record, "operation", json_string(operation_names[denial->operation]));
	json_set_bytes(record, "target", denial->target);
	if (denial->destination)
		json_set_bytes(record, "destination", denial->destination);
	json_object_update_new(record, json_pack("{ss* ss*}", "address", denial->address, "domain",
						 denial->domain));
	if (denial->signal)
		json_object_set_new(record, "signal", json_integer(denial->signal));
	json_object_set_new(record, "tags",
			    credential ? json_pack("[s]", "credential") : json_array());
	if (denial->cause.entry)
		json_object_set_new(rule, "entry", json_text(denial->cause.entry));
	json_object_set_new(record, "rule", rule);
	json_object_set_new(record, "source", json_string(source_names[denial->source]));
	set_if(record, "inferred", denial->inferred);
	set_if(record, "partial", denial->partial);
	if (denial->type == RECORD_PERMISSION_CHECK)
		json_object_set_new(record, "allowed", json_true());
	else
		json_object_set_new(record, "enforced", json_boolean(!denial->observed));
	json_object_set_new(record, "count", json_integer(1));
	return record;
}
