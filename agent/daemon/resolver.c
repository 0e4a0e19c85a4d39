/* Decides on each look-up, before it goes upstream and again when its answer is back. */
#include "daemon/resolver.h"

#include <arpa/nameser.h>
#include <string.h>

#include "base/text.h"

#define MAX_ASKERS 1024

struct lookup {
	struct resolver *resolver;
	struct client client;
	struct question question;
	char *granted; /* the name whose rules apply: the question's, or that less a search suffix
			*/
	json_t *process;
};

static void lookup_free(struct lookup **lookup)
{
	if (!*lookup)
		return;
	free((*lookup)->granted);
	json_decref((*lookup)->process);
	free(*lookup);
}

static void reply(const struct lookup *lookup, dns_message message)
{
	listener_reply(lookup->resolver->listener, &lookup->client, &lookup->question, message);
}

/* A program asks for a name's IPv4 and IPv6 addresses together, and they share a record. */
static void log_refusal(const struct lookup *lookup, struct cause cause,
			const struct endpoint *address)
{
	struct resolver *resolver = lookup->resolver;
	AUTO_FREE char *shown = address ? address_to_text(address) : NULL;
	struct denial denial = {
		RECORD_PERMISSION_DENIED,
		OP_NET_RESOLVE,
		SOURCE_RESOLVER,
		(char *)lookup->question.name,
		.cause = cause,
		.address = shown,
		.process = json_is_object(lookup->process) ? lookup->process : NULL,
	};

	if (!journal_repeat_if_same(resolver->journal, &denial))
		journal_add_denial(resolver->journal, &denial);
}

/* Keeps the addresses that the sandbox may have, and opens them. Returns whether it kept all. */
static bool sift(const struct lookup *lookup, struct answer *answer)
{
	struct learned *learned = &lookup->resolver->learned;
	size_t given = answer->count;
	bool logged = false;

	answer->count = 0;
	vec_each(name, &answer->chain) {
		struct verdict verdict = rules_judge_domain(learned->rules, *name, 0);

		if (!verdict.allowed && strcmp(verdict.cause.key, RULE_DEFAULT) != 0) {
			log_refusal(lookup, verdict.cause, NULL);
			return false;
		}
	}
	for (size_t i = 0; i < given; i++) {
		struct verdict verdict = rules_judge_answer(learned->rules, answer->addresses[i]);

		if (verdict.allowed &&
		    learned_add(learned, lookup->granted, answer->addresses[i]) == 0)
			answer->addresses[answer->count++] = answer->addresses[i];
		if (!verdict.allowed && !logged)
			log_refusal(lookup, verdict.cause, &answer->addresses[i]);
		logged |= !verdict.allowed;
	}
	return answer->count == given && given < DNS_MAX_ADDRESSES;
}

static void on_answer(void *owner, const unsigned char *message, size_t size)
{
	CLEANUP(lookup_free) struct lookup *lookup = owner;
	const struct question *question = &lookup->question;
	struct answer answer = { 0 };

	lookup->resolver->pending--;
	if (message && (question->type == ns_t_a || question->type == ns_t_aaaa))
		dns_read_answer(&answer, question, message, size);
	if (!message)
		reply(lookup, dns_reply(question, ns_r_servfail, NULL));
	else if (sift(lookup, &answer))
		reply(lookup, dns_relay(question, message, size));
	else
		reply(lookup, dns_reply(question, ns_r_noerror, &answer));
	strings_free(&answer.chain);
}

static char *without_search_suffix(const struct resolver *resolver, const char *name)
{
	vec_each(suffix, upstream_search_suffixes(resolver->upstream))
		if (strlen(*suffix) > 1 && strlen(name) > strlen(*suffix) &&
		    ends_with(name, *suffix))
			return must(strndup(name, strlen(name) - strlen(*suffix)));
	return NULL;
}

/* Returns whether to ask upstream, and logs a refusal unless it only moves a search along. */
static bool judge(struct lookup *lookup)
{
	const struct rules *rules = lookup->resolver->learned.rules;
	const char *name = lookup->question.name;
	struct verdict verdict = { .cause = { RULE_DEFAULT, NULL } }, of_stem = verdict;
	AUTO_FREE char *stem = NULL;

	if (lookup->question.is_host_name) {
		verdict = rules_judge_domain(rules, name, 0);
		stem = without_search_suffix(lookup->resolver, name);
	}
	if (stem)
		of_stem = rules_judge_domain(rules, stem, 0);
	/* A suffix does not hide a denied name from whoever reads the upstream's log. */
	if (!of_stem.allowed && strcmp(of_stem.cause.key, RULE_DEFAULT) != 0)
		verdict = of_stem;
	if (verdict.allowed) {
		lookup->granted = copy_text(name);
	} else if (of_stem.allowed && !strcmp(verdict.cause.key, RULE_DEFAULT)) {
		/* A name of one label means nothing without a suffix. Any other is tried by itself
		 * too. */
		lookup->granted = strchr(stem, '.') ? NULL : TAKE(stem);
	} else {
		log_refusal(lookup, verdict.cause, NULL);
	}
	return lookup->granted;
}

static json_t *find_asker(struct resolver *resolver, const struct client *client)
{
	char port[8];

	snprintf(port, sizeof(port), "%u", ntohs(client->address.sin6_port));
	/* The kernel has announced the port before the query could arrive. */
	kernel_read_events(resolver->learned.kernel);
	return json_incref(json_object_get(resolver->askers, port));
}

static void on_query(void *owner, const struct client *client, const unsigned char *message,
		     size_t size)
{
	struct resolver *resolver = owner;
	CLEANUP(lookup_free) struct lookup *lookup = zalloc(sizeof(*lookup));

	*lookup = (struct lookup){ resolver, *client, .process = find_asker(resolver, client) };
	/* Anyone on this host can reach the port, but only the sandbox gets an answer. */
	if (!lookup->process || dns_read_question(&lookup->question, message, size) < 0)
		return;
	if (!resolver->upstream)
		resolver->upstream = upstream_open(resolver->loop);
	if (!resolver->upstream || resolver->pending >= RESOLVER_MAX_PENDING) {
		reply(lookup, dns_reply(&lookup->question, ns_r_servfail, NULL));
	} else if (judge(lookup)) {
		struct lookup *asked = TAKE(lookup);

		resolver->pending++;
		upstream_ask(resolver->upstream, asked->question.name, asked->question.type,
			     on_answer, asked);
	} else {
		/* On any other code a client would give up on its search list, or try its next
		 * server. */
		reply(lookup, dns_reply(&lookup->question, ns_r_nxdomain, NULL));
	}
}

void resolver_note_asker(struct resolver *resolver, uint16_t port, json_t *process)
{
	char key[8];

	snprintf(key, sizeof(key), "%u", port);
	json_object_del(resolver->askers, key);
	if (json_object_size(resolver->askers) >= MAX_ASKERS)
		json_object_del(resolver->askers,
				json_object_iter_key(json_object_iter(resolver->askers)));
	json_object_set_new(resolver->askers, key, process);
}

int resolver_start(struct resolver *resolver, struct attachment *attachment, struct error *error)
{
	bool needed = resolver->learned.rules->domains.count;
	int code = listener_open(&resolver->listener, resolver->loop, attachment->resolver_ports,
				 on_query, resolver);

	resolver->askers = json_object();
	attachment->steers_all = needed;
	/* With no rules for domains it only serves to log names rather than a name server's
	 * address. */
	if (code < 0 && needed)
		return fail_code(error, code, "cannot start the resolver on loopback");
	code = learned_add_hosts_file(&resolver->learned);
	return code < 0 ? fail_code(error, code, "cannot allow the addresses of /etc/hosts") : 0;
}

void resolver_stop(struct resolver *resolver)
{
	upstream_close(resolver->upstream);
	listener_close(resolver->listener);
	learned_free(&resolver->learned);
	json_decref(resolver->askers);
	*resolver = (struct resolver){ 0 };
}
