/* Decides on each look-up, before it goes upstream and again when its answer is back. */
#include "daemon/resolver.h"

#include <arpa/nameser.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "daemon/escalation.h"

#define MAX_ASKERS 1024
#define DATAGRAM_HOLD_MS 3000
#define MAX_BATCHES 512 /* of events: enough to empty the ring buffer */

const struct resolver_file resolver_files[RESOLVER_FILE_COUNT] = {
	[RESOLVER_RESOLVCONF] = { "resolvConf", "/etc/resolv.conf", 64 << 10 },
	[RESOLVER_HOSTS] = { "hosts", "/etc/hosts", 16 << 20 },
};

struct lookup {
	struct resolver *resolver;
	struct client client;
	struct question question;
	char *granted; /* whose rules apply: the question's name, or that less a search suffix */
	json_t *process;
	bool observing;
	json_t *request; /* that it waits for, or is answered under */
	int64_t arrived_ms;
	int64_t hold_ends_ms;
};

static void lookup_free(struct lookup **lookup)
{
	if (!*lookup)
		return;
	free((*lookup)->granted);
	json_decref((*lookup)->process);
	json_decref((*lookup)->request);
	free(*lookup);
}

static void reply(const struct lookup *lookup, dns_message message)
{
	listener_reply(lookup->resolver->listener, &lookup->client, &lookup->question, message);
}

/* A program asks for a name's IPv4 and IPv6 addresses together, and they share a record. */
static void log_refusal(const struct lookup *lookup, const char *name, struct cause cause,
			const struct endpoint *address)
{
	struct resolver *resolver = lookup->resolver;
	AUTO_FREE char *shown = address ? address_to_text(address) : NULL;
	struct denial denial = {
		RECORD_PERMISSION_DENIED,
		OP_NET_RESOLVE,
		SOURCE_RESOLVER,
		(char *)name,
		.cause = cause,
		.address = shown,
		.observed = lookup->observing,
		.process = json_is_object(lookup->process) ? lookup->process : NULL,
	};

	if (!journal_repeat_if_same(resolver->journal, &denial))
		journal_add_denial(resolver->journal, &denial);
}

static bool by_default(struct verdict verdict)
{
	return !verdict.allowed && !strcmp(verdict.cause.key, RULE_DEFAULT);
}

static bool by_denial(struct verdict verdict)
{
	return !verdict.allowed && !by_default(verdict);
}

static void observe_answer(const struct lookup *lookup, const struct endpoint *address)
{
	struct verdict verdict = rules_judge_answer(lookup->resolver->observed, *address);
	struct lookup trial = *lookup;

	trial.observing = true;
	if (!verdict.allowed)
		log_refusal(&trial, lookup->question.name, verdict.cause, address);
}

static int open_address(const struct lookup *lookup, const strings *chain, struct endpoint address)
{
	int code = learned_add(&lookup->resolver->learned, lookup->granted, chain, address);

	return code == 0 && lookup->request
		       ? grant_address(lookup->resolver->asking, lookup->request, address)
		       : code;
}

/* Keeps the addresses that the sandbox may have, and opens them. Returns whether it kept all. */
static bool sift(const struct lookup *lookup, struct answer *answer)
{
	const struct rules *rules = lookup->request ? &lookup->resolver->asking->askable.rules
						    : lookup->resolver->learned.rules;
	size_t given = answer->count;
	bool logged = false;

	answer->count = 0;
	vec_each(name, &answer->chain) {
		struct verdict verdict = rules_judge_domain(rules, *name, 0);

		if (by_denial(verdict)) {
			log_refusal(lookup, lookup->question.name, verdict.cause, NULL);
			return false;
		}
	}
	for (size_t i = 0; i < given; i++) {
		struct verdict verdict = rules_judge_answer(rules, answer->addresses[i]);

		if (verdict.allowed && lookup->resolver->observed)
			observe_answer(lookup, &answer->addresses[i]);
		if (verdict.allowed &&
		    open_address(lookup, &answer->chain, answer->addresses[i]) == 0)
			answer->addresses[answer->count++] = answer->addresses[i];
		if (!verdict.allowed && !logged)
			log_refusal(lookup, lookup->question.name, verdict.cause,
				    &answer->addresses[i]);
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

/* What a client that walks its search list may have started from. */
static strings stems_of(const struct resolver *resolver, const char *name)
{
	strings stems = { 0 };

	vec_each(suffix, &resolver->settings.suffixes)
		if (strlen(name) > strlen(*suffix) && ends_with(name, *suffix))
			vec_push(&stems, must(strndup(name, strlen(name) - strlen(*suffix))));
	return stems;
}

/* A refused name that comes back with each search suffix is counted under its own spelling. */
static void refuse_name(const struct lookup *lookup, const strings *stems, struct cause cause)
{
	struct resolver *resolver = lookup->resolver;
	const char *name = lookup->question.name;

	vec_each(stem, stems)
		if (resolver->last_refused && !strcmp(*stem, resolver->last_refused))
			name = *stem;
	free(resolver->last_refused);
	resolver->last_refused = copy_text(name);
	log_refusal(lookup, name, cause, NULL);
}

/* A name that was refused is not asked for again with each search suffix. */
static bool ask_a_person(struct lookup *lookup, const strings *stems)
{
	struct resolver *resolver = lookup->resolver;
	struct denial denial = {
		.operation = OP_NET_RESOLVE,
		.target = lookup->question.name,
		.process = json_is_object(lookup->process) ? lookup->process : NULL,
	};

	if (!resolver->asking || lookup->observing || !lookup->question.is_host_name)
		return false;
	vec_each(stem, stems)
		if (!strcmp(*stem, resolver->last_refused ?: ""))
			return false;
	lookup->request = json_incref(escalation_ask(resolver->asking, &denial, true));
	return lookup->request;
}

/* Returns whether to ask upstream, and logs a refusal unless it only moves a search along. */
static bool judge(struct lookup *lookup)
{
	const struct rules *rules =
		lookup->observing ? lookup->resolver->observed : lookup->resolver->learned.rules;
	const char *name = lookup->question.name, *allowed_stem = NULL;
	struct verdict verdict = { .cause = { RULE_DEFAULT, NULL } };
	AUTO_STRINGS strings stems = { 0 };

	if (lookup->question.is_host_name) {
		verdict = rules_judge_domain(rules, name, 0);
		stems = stems_of(lookup->resolver, name);
	}
	vec_each(stem, &stems) {
		struct verdict of_stem = rules_judge_domain(rules, *stem, 0);

		/* A suffix does not hide a denied name from whoever reads the upstream's log. */
		if (by_denial(of_stem))
			verdict = of_stem;
		if (of_stem.allowed && (!allowed_stem || !strchr(*stem, '.')))
			allowed_stem = *stem;
	}
	if (verdict.allowed)
		lookup->granted = copy_text(name);
	else if (!by_denial(verdict) && !allowed_stem && ask_a_person(lookup, &stems))
		return false;
	else if (by_denial(verdict) || !allowed_stem)
		refuse_name(lookup, &stems, verdict.cause);
	/* A name of one label means nothing without a suffix. Any other is tried by itself too. */
	else if (!strchr(allowed_stem, '.'))
		lookup->granted = copy_text(allowed_stem);
	return lookup->granted;
}

static void observe(const struct lookup *lookup)
{
	struct lookup trial = *lookup;

	trial.granted = NULL;
	trial.observing = true;
	judge(&trial);
	free(trial.granted);
}

static json_t *find_asker(struct resolver *resolver, const struct client *client)
{
	char port[8];

	snprintf(port, sizeof(port), "%u", ntohs(client->address.sin6_port));
	/* The kernel has announced the port before the query could arrive. */
	for (int batch = 0; batch < MAX_BATCHES; batch++)
		if (kernel_read_events(resolver->learned.kernel) <= 0 ||
		    json_object_get(resolver->askers, port))
			break;
	return json_incref(json_object_get(resolver->askers, port));
}

static bool can_ask(struct resolver *resolver)
{
	if (!resolver->upstream)
		resolver->upstream =
			upstream_open(resolver->loop, &resolver->vantage, &resolver->settings);
	return resolver->upstream && resolver->pending < RESOLVER_MAX_PENDING;
}

/* Takes the look-up. */
static void forward(struct lookup *lookup)
{
	struct resolver *resolver = lookup->resolver;

	if (!can_ask(resolver)) {
		reply(lookup, dns_reply(&lookup->question, ns_r_servfail, NULL));
		lookup_free(&lookup);
		return;
	}
	if (resolver->observed)
		observe(lookup);
	resolver->pending++;
	upstream_ask(resolver->upstream, lookup->question.name, lookup->question.type, on_answer,
		     lookup);
}

/* Takes a look-up that has a request, unless it is to go on waiting. */
static bool settle(struct lookup *lookup)
{
	enum request_state state = request_state(lookup->request);
	dns_message answer;

	if (state == REQUEST_APPROVED) {
		lookup->granted = copy_text(lookup->question.name);
		grant_log_use(lookup->resolver->asking, lookup->request,
			      &(struct denial){ .operation = OP_NET_RESOLVE,
						.source = SOURCE_RESOLVER,
						.target = lookup->granted,
						.process = json_is_object(lookup->process)
								   ? lookup->process
								   : NULL });
		forward(lookup);
		return true;
	}
	if (state != REQUEST_OPEN || boot_ms() >= lookup->hold_ends_ms) {
		refuse_name(lookup, &(strings){ 0 }, (struct cause){ RULE_DEFAULT, NULL });
		answer = dns_reply(&lookup->question, ns_r_nxdomain, NULL);
	} else if (lookup->client.datagram_socket >= 0 &&
		   boot_ms() - lookup->arrived_ms >= DATAGRAM_HOLD_MS) {
		/* glibc soon gives up on datagrams, but waits on a stream for as long as it takes.
		 */
		answer = dns_reply(&lookup->question, ns_r_noerror, NULL);
		((HEADER *)answer.items)->tc = 1;
	} else {
		return false;
	}
	reply(lookup, answer);
	lookup_free(&lookup);
	return true;
}

void resolver_review(struct resolver *resolver)
{
	size_t kept = 0;

	vec_each(lookup, &resolver->held)
		if (!settle(*lookup))
			resolver->held.items[kept++] = *lookup;
	resolver->held.count = kept;
}

/* Takes the look-up. A client's retries share the hold of its first query. */
static void hold(struct lookup *lookup)
{
	struct resolver *resolver = lookup->resolver;
	json_t *own = request_own(lookup->request);

	lookup->arrived_ms = boot_ms();
	if (lookup->arrived_ms >= json_get_integer(own, "holdEndsMs"))
		json_object_set_new(
			own, "holdEndsMs",
			json_integer(lookup->arrived_ms + resolver->asking->askable.hold_ms));
	if (resolver->held.count < RESOLVER_MAX_PENDING)
		lookup->hold_ends_ms = json_get_integer(own, "holdEndsMs");
	if (!settle(lookup))
		vec_push(&resolver->held, lookup);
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
	if (judge(lookup))
		forward(TAKE(lookup));
	else if (lookup->request)
		hold(TAKE(lookup));
	else /* On any other code a client would give up on its search list. */
		reply(lookup, dns_reply(&lookup->question, ns_r_nxdomain, NULL));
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

static int read_settings(struct resolver *resolver, const json_t *request, struct error *error)
{
	const char *texts[RESOLVER_FILE_COUNT];
	int code;

	for (int i = 0; i < RESOLVER_FILE_COUNT; i++) {
		const struct resolver_file *file = &resolver_files[i];

		texts[i] = json_get_text(request, file->member);
		if (!texts[i] || strlen(texts[i]) > file->max_bytes)
			return fail(error, -EINVAL, "the text of %s is missing or too long",
				    file->path);
	}
	resolver->settings = resolvconf_parse(texts[RESOLVER_RESOLVCONF]);
	code = learned_add_hosts(&resolver->learned, texts[RESOLVER_HOSTS]);
	if (code == -E2BIG)
		return fail(error, code, "the policy allows too many names of /etc/hosts");
	return code < 0 ? fail_code(error, code, "cannot allow the addresses of /etc/hosts") : 0;
}

int resolver_start(struct resolver *resolver, const struct vantage *caller, const json_t *request,
		   struct attachment *attachment, struct error *error)
{
	int code;

	attachment->steers_all = resolver->learned.rules->domains.count > 0 || resolver->asking;
	if (!rules_allow_domains(resolver->learned.rules) && !resolver->asking)
		return 0;
	resolver->learned.keeps_denials = resolver->asking;
	resolver->askers = json_object();
	resolver->vantage = *caller;
	resolver->vantage.netns = fcntl(caller->netns, F_DUPFD_CLOEXEC, 0);
	code = resolver->vantage.netns < 0
		       ? last_error()
		       : listener_open(&resolver->listener, resolver->loop, &resolver->vantage,
				       attachment->resolver_ports, on_query, resolver);
	return code < 0 ? fail_code(error, code, "cannot start the resolver on 127.0.0.1")
			: read_settings(resolver, request, error);
}

void resolver_stop(struct resolver *resolver)
{
	upstream_close(resolver->upstream);
	vec_each(lookup, &resolver->held)
		lookup_free(lookup);
	free(resolver->held.items);
	if (resolver->listener)
		release_fd(&resolver->vantage.netns);
	listener_close(resolver->listener);
	resolvconf_free(&resolver->settings);
	learned_free(&resolver->learned);
	json_decref(resolver->askers);
	free(resolver->last_refused);
	*resolver = (struct resolver){ 0 };
}
