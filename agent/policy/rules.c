/* Collects rules, compiles them, and carries them between processes. */
#include "policy/rules.h"

#include <errno.h>
#include <string.h>

#include "base/json.h"

#define MAX_RULES (8 * POLICY_MAX_ENTRIES)

const char *const operation_names[OP_COUNT] = {
	[OP_FILE_READ] = "file.read",
	[OP_FILE_WRITE] = "file.write",
	[OP_FILE_CREATE] = "file.create",
	[OP_FILE_DELETE] = "file.delete",
	[OP_FILE_RENAME] = "file.rename",
	[OP_FILE_LINK] = "file.link",
	[OP_FILE_METADATA] = "file.metadata",
	[OP_NET_CONNECT] = "net.connect",
	[OP_NET_BIND] = "net.bind",
	[OP_NET_SEND] = "net.send",
	[OP_NET_RESOLVE] = "net.resolve",
	[OP_NET_UNIX] = "net.unix",
	[OP_PROCESS_EXEC] = "process.exec",
	[OP_PROCESS_SIGNAL] = "process.signal",
	[OP_PROCESS_PTRACE] = "process.ptrace",
	[OP_PROCESS_SYSCALL] = "process.syscall",
	[OP_PROCESS_CAPABILITY] = "process.capability",
	[OP_RESOURCE_CPU] = "resource.cpu",
	[OP_RESOURCE_MEMORY] = "resource.memory",
	[OP_RESOURCE_TIME] = "resource.time",
	[OP_RESOURCE_PROCESSES] = "resource.processes",
	[OP_RESOURCE_DISK] = "resource.disk",
	[OP_RESOURCE_FILES] = "resource.files",
	[OP_RESOURCE_BANDWIDTH] = "resource.bandwidth",
};

void rules_free(struct rules *rules)
{
	free(rules->paths.items);
	free(rules->network.items);
	automaton_free(&rules->automaton);
	strings_free(&rules->texts);
	*rules = (struct rules){ 0 };
}

static char *keep(struct rules *rules, const char *text)
{
	return text ? vec_push(&rules->texts, copy_text(text)) : NULL;
}

static struct cause keep_cause(struct rules *rules, struct cause cause)
{
	return (struct cause){ keep(rules, cause.key), keep(rules, cause.entry) };
}

void rules_add_path(struct rules *rules, struct path_rule rule)
{
	rule.prefix = keep(rules, rule.prefix);
	rule.glob = keep(rules, rule.glob);
	rule.cause = keep_cause(rules, rule.cause);
	vec_push(&rules->paths, rule);
}

void rules_add_network(struct rules *rules, struct network_rule rule)
{
	rule.cause = keep_cause(rules, rule.cause);
	vec_push(&rules->network, rule);
}

static void add_addresses(struct rules *rules, const struct policy *policy, enum key key,
			  enum network_list list)
{
	vec_each(entry, &policy->values[key]) {
		struct network_rule rule = { list, .cause = { policy_keys[key].name, entry->text },
					     entry->origin };
		struct error checked_when_parsed;

		range_parse(entry->text, &rule.range, &checked_when_parsed);
		if (rule.range.bits == 128)
			rule.range.endpoint = endpoint_as_destination(rule.range.endpoint);
		if (list == NETWORK_DENIED || rule.range.endpoint.port ||
		    !entry->origin->limits_ports) {
			rules_add_network(rules, rule);
			continue;
		}
		for (size_t i = 0;
		     i < entry->origin->ports.count && rules->network.count <= MAX_RULES; i++) {
			rule.range.endpoint.port = entry->origin->ports.items[i];
			rules_add_network(rules, rule);
		}
	}
}

void rules_add_policy_network(struct rules *rules, const struct policy *policy)
{
	add_addresses(rules, policy, KEY_DENIED_ADDRESSES, NETWORK_DENIED);
	if (!policy_number(policy, KEY_NETWORK_ENABLED))
		return;
	add_addresses(rules, policy, KEY_ALLOWED_ADDRESSES, NETWORK_ALLOWED);
	vec_each(entry, &policy->values[KEY_LISTEN_PORTS]) {
		AUTO_FREE char *port = format_text("%d", (int)entry->number);

		rules_add_network(
			rules, (struct network_rule){ NETWORK_LISTEN,
						      { .endpoint.port = (uint16_t)entry->number },
						      { policy_keys[KEY_LISTEN_PORTS].name, port },
						      entry->origin });
	}
}

int rules_compile(struct rules *rules, struct error *error)
{
	if (rules->paths.count + rules->network.count > MAX_RULES)
		return fail(error, -E2BIG, "the policy makes more than %d rules", MAX_RULES);
	automaton_init(&rules->automaton);
	for (size_t i = 0; i < rules->paths.count; i++) {
		const struct path_rule *rule = &rules->paths.items[i];

		trie_add(&rules->automaton.trie, (uint32_t)i, rule->prefix, rule->glob,
			 rule->flags);
	}
	return automaton_compile(&rules->automaton, error);
}

static json_t *cause_to_json(const struct cause *cause)
{
	json_t *object = json_pack("{ss}", "key", cause->key);

	if (cause->entry)
		json_object_set_new(object, "entry", json_text(cause->entry));
	return object;
}

json_t *rules_to_json(const struct rules *rules)
{
	json_t *paths = json_array(), *network = json_array();

	vec_each(rule, &rules->paths) {
		json_t *object = cause_to_json(&rule->cause);

		json_set_bytes(object, "prefix", rule->prefix);
		if (rule->glob)
			json_set_bytes(object, "glob", rule->glob);
		json_object_set_new(object, "flags", json_integer(rule->flags));
		json_array_append_new(paths, object);
	}
	vec_each(rule, &rules->network) {
		const uint32_t *address = rule->range.endpoint.address;
		json_t *object = cause_to_json(&rule->cause);

		json_object_set_new(object, "rule",
				    json_pack("[iiiIIII]", rule->list, rule->range.bits,
					      rule->range.endpoint.port, (json_int_t)address[0],
					      (json_int_t)address[1], (json_int_t)address[2],
					      (json_int_t)address[3]));
		json_array_append_new(network, object);
	}
	return json_pack("{so so sb}", "paths", paths, "network", network, "execRules",
			 rules->exec_rules);
}

static struct cause cause_from_json(const json_t *object)
{
	return (struct cause){ json_get_text(object, "key"), json_get_text(object, "entry") };
}

/* The trie relies on ** standing alone between two slashes, and on no two in a row. */
static bool valid_glob(const char *glob)
{
	for (const char *deep = glob; (deep = strstr(deep, "**")); deep += 2)
		if (deep == glob || deep[-1] != '/' || deep[2] != '/' ||
		    !strncmp(deep + 3, "**", 2))
			return false;
	return true;
}

static bool path_from_json(struct rules *rules, const json_t *object)
{
	AUTO_FREE char *prefix = json_get_bytes(object, "prefix"),
		       *glob = json_get_bytes(object, "glob");
	struct path_rule rule = { prefix, glob, json_get_integer(object, "flags") & PATH_INHERITED,
				  .cause = cause_from_json(object) };

	if (!prefix || *prefix != '/' || !rule.cause.key || (glob && !valid_glob(glob)))
		return false;
	rules_add_path(rules, rule);
	return true;
}

static bool network_from_json(struct rules *rules, const json_t *object)
{
	struct network_rule rule = { .cause = cause_from_json(object) };
	int list, bits, port;
	json_int_t words[4];

	if (json_unpack(json_object_get(object, "rule"), "[iiiIIII]", &list, &bits, &port,
			&words[0], &words[1], &words[2], &words[3]) < 0 ||
	    list < 0 || list > NETWORK_LISTEN || bits < 0 || bits > 128 || !rule.cause.key)
		return false;
	rule.list = (enum network_list)list;
	rule.range.bits = (unsigned int)bits;
	rule.range.endpoint.port = (uint16_t)port;
	for (int i = 0; i < 4; i++)
		rule.range.endpoint.address[i] = (uint32_t)words[i];
	rules_add_network(rules, rule);
	return true;
}

int rules_from_json(struct rules *rules, const json_t *json, struct error *error)
{
	bool valid = json_is_array(json_object_get(json, "paths"));
	const json_t *object;
	size_t index;

	json_array_foreach(json_object_get(json, "paths"), index, object)
		valid = valid && path_from_json(rules, object);
	json_array_foreach(json_object_get(json, "network"), index, object)
		valid = valid && network_from_json(rules, object);
	rules->exec_rules = json_get_bool(json, "execRules");
	return valid ? rules_compile(rules, error) : fail(error, -EINVAL, "malformed rules");
}
