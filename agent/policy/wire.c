/* Carries rules from `run` to the agent, which trusts none of what it gets. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/json.h"
#include "base/units.h"
#include "policy/rules.h"

static json_t *cause_to_json(const struct cause *cause)
{
	json_t *object = json_pack("{ss}", "key", cause->key);

	if (cause->entry)
		json_object_set_new(object, "entry", json_text(cause->entry));
	return object;
}

static json_t *range_to_json(const struct range *range)
{
	const uint32_t *words = range->endpoint.address;

	return json_pack("[iiIIII]", range->bits, range->endpoint.port, (json_int_t)words[0],
			 (json_int_t)words[1], (json_int_t)words[2], (json_int_t)words[3]);
}

json_t *limits_to_json(const int64_t limits[LIMIT_COUNT])
{
	json_t *object = json_object();

	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (limits[limit])
			json_object_set_new(object, policy_keys[limit_table[limit].key].name,
					    json_integer(limits[limit]));
	return object;
}

void limits_from_json(int64_t limits[LIMIT_COUNT], const json_t *json)
{
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		limits[limit] = MIN(
			MAX(json_get_integer(json, policy_keys[limit_table[limit].key].name), 0),
			QUANTITY_MAX);
}

json_t *rules_to_json(const struct rules *rules)
{
	json_t *paths = json_array(), *network = json_array(), *domains = json_array(),
	       *ranges = json_array();

	vec_each(rule, &rules->paths) {
		json_t *object = cause_to_json(&rule->cause);

		json_set_bytes(object, "prefix", rule->prefix);
		if (rule->glob)
			json_set_bytes(object, "glob", rule->glob);
		json_object_set_new(object, "flags", json_integer(rule->flags));
		json_array_append_new(paths, object);
	}
	vec_each(rule, &rules->network) {
		json_t *object = cause_to_json(&rule->cause);

		json_object_update_new(object, json_pack("{si so}", "list", rule->list, "range",
							 range_to_json(&rule->range)));
		json_array_append_new(network, object);
	}
	vec_each(rule, &rules->domains) {
		json_t *object = cause_to_json(&rule->cause);

		json_object_update_new(object,
				       json_pack("{ss si sb}", "name", rule->domain.name, "port",
						 rule->domain.port, "denies", rule->denies));
		json_array_append_new(domains, object);
	}
	vec_each(range, &rules->private_ranges)
		json_array_append_new(ranges, range_to_json(range));
	return json_pack("{so so so so sb}", "paths", paths, "network", network, "domains", domains,
			 "privateRanges", ranges, "execRules", rules->exec_rules);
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

static bool range_from_json(struct range *range, const json_t *json)
{
	json_int_t words[4];
	int bits, port;

	if (json_unpack((json_t *)json, "[iiIIII]", &bits, &port, &words[0], &words[1], &words[2],
			&words[3]) < 0 ||
	    bits < 0 || bits > 128)
		return false;
	*range = (struct range){ { { (uint32_t)words[0], (uint32_t)words[1], (uint32_t)words[2],
				     (uint32_t)words[3] },
				   (uint16_t)port },
				 (unsigned int)bits };
	return true;
}

static bool network_from_json(struct rules *rules, const json_t *object)
{
	long long list = json_get_integer(object, "list");
	struct network_rule rule = { (enum network_list)list, .cause = cause_from_json(object) };

	if (list < 0 || list > NETWORK_LISTEN || !rule.cause.key ||
	    !range_from_json(&rule.range, json_object_get(object, "range")))
		return false;
	rules_add_network(rules, rule);
	return true;
}

static bool domain_from_json(struct rules *rules, const json_t *object)
{
	struct domain_rule rule = { .denies = json_get_bool(object, "denies"),
				    .cause = cause_from_json(object) };
	struct error malformed;

	if (!rule.cause.key || !json_get_text(object, "name") ||
	    domain_parse(json_get_text(object, "name"), &rule.domain, &malformed) < 0)
		return false;
	rule.domain.port = (uint16_t)json_get_integer(object, "port");
	rules_add_domain(rules, rule);
	return true;
}

static bool private_range_from_json(struct rules *rules, const json_t *json)
{
	vec_push(&rules->private_ranges, { 0 });
	return range_from_json(vec_last(&rules->private_ranges), json);
}

int rules_from_json(struct rules *rules, const json_t *json, struct error *error)
{
	static const struct {
		const char *name;
		bool (*read)(struct rules *rules, const json_t *json);
	} lists[] = {
		{ "paths", path_from_json },
		{ "network", network_from_json },
		{ "domains", domain_from_json },
		{ "privateRanges", private_range_from_json },
	};

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		const json_t *list = json_object_get(json, lists[i].name), *member;
		bool valid = json_is_array(list);
		size_t index;

		json_array_foreach(list, index, member)
			valid = valid && lists[i].read(rules, member);
		if (!valid)
			return fail(error, -EINVAL, "malformed rules");
	}
	rules->exec_rules = json_get_bool(json, "execRules");
	return rules_compile(rules, error);
}
