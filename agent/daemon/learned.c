/* Keeps learned addresses in the kernel's map, within a bound for each sandbox. */
#include "daemon/learned.h"

#include <string.h>

static bool same_address(const struct endpoint *a, const struct endpoint *b)
{
	return memcmp(a->address, b->address, sizeof(a->address)) == 0;
}

static void drop(struct learned *learned, struct lesson *lesson)
{
	free(lesson->name);
	memmove(lesson, lesson + 1,
		(size_t)(learned->lessons.items + --learned->lessons.count - lesson) *
			sizeof(*lesson));
}

static int teach(struct learned *learned, enum network_list list, struct endpoint endpoint,
		 const char *name)
{
	int code;

	vec_each(lesson, &learned->lessons) {
		if (lesson->list == list && lesson->endpoint.port == endpoint.port &&
		    same_address(&lesson->endpoint, &endpoint)) {
			drop(learned, lesson);
			break;
		}
	}
	if (learned->lessons.count == LEARNED_MAX) {
		kernel_unlist(learned->kernel, learned->key, learned->lessons.items->list,
			      &(struct range){ learned->lessons.items->endpoint, 128 });
		drop(learned, learned->lessons.items);
	}
	code = kernel_list(learned->kernel, learned->key, list, &(struct range){ endpoint, 128 });
	if (code == 0)
		vec_push(&learned->lessons, { list, endpoint, copy_text(name) });
	return code;
}

static int teach_ports(struct learned *learned, const char *name, struct endpoint address,
		       bool denials)
{
	int code = 0;

	vec_each(rule, &learned->rules->domains) {
		address.port = rule->domain.port;
		if (code == 0 && rule->denies == denials && domain_matches(&rule->domain, name))
			code = teach(learned, denials ? NETWORK_LEARNED_DENIED : NETWORK_LEARNED,
				     address, name);
	}
	return code;
}

int learned_add(struct learned *learned, const char *name, struct endpoint address)
{
	int code;

	address = endpoint_as_destination(address);
	/* Denials go in before the allowances, and again after, so that they are forgotten later.
	 */
	code = teach_ports(learned, name, address, true);
	if (code == 0)
		code = teach_ports(learned, name, address, false);
	if (code == 0)
		code = teach_ports(learned, name, address, true);
	return code < 0 ? code : teach(learned, NETWORK_RESOLVED, address, name);
}

static int add_hosts_line(struct learned *learned, char *line)
{
	const char *word = strtok(line, " \t\r\n");
	struct error not_one;
	struct domain domain;
	struct range range;
	int code = 0;

	if (!word || range_parse(word, &range, &not_one) < 0 || range.bits != 128)
		return 0;
	while (code == 0 && (word = strtok(NULL, " \t\r\n")))
		if (domain_parse(word, &domain, &not_one) == 0 &&
		    rules_judge_domain(learned->rules, domain.name, 0).allowed &&
		    rules_judge_answer(learned->rules, range.endpoint).allowed)
			code = learned_add(learned, domain.name, range.endpoint);
	return code;
}

int learned_add_hosts_file(struct learned *learned)
{
	AUTO_FILE FILE *hosts = learned->rules->domains.count ? fopen("/etc/hosts", "re") : NULL;
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	int code = 0;

	while (code == 0 && hosts && getline(&line, &capacity, hosts) > 0) {
		line[strcspn(line, "#")] = '\0';
		code = add_hosts_line(learned, line);
	}
	return code;
}

const char *learned_name(const struct learned *learned, const struct endpoint *address)
{
	for (size_t i = learned->lessons.count; i--;)
		if (same_address(&learned->lessons.items[i].endpoint, address))
			return learned->lessons.items[i].name;
	return NULL;
}

void learned_free(struct learned *learned)
{
	vec_each(lesson, &learned->lessons) {
		kernel_unlist(learned->kernel, learned->key, lesson->list,
			      &(struct range){ lesson->endpoint, 128 });
		free(lesson->name);
	}
	free(learned->lessons.items);
	*learned = (struct learned){ 0 };
}
