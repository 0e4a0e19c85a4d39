/* Reads and writes DNS messages. c-ares does all the parsing of names and records. */
#include "daemon/dns.h"

#include <ares.h>
#include <arpa/nameser.h>
#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <sys/param.h>

#define FLAG_RESPONSE 0x80
#define FLAG_OPCODE 0x78
#define FLAG_TRUNCATED 0x02
#define FLAG_RECURSION_DESIRED 0x01
#define FLAG_RECURSION_AVAILABLE 0x80
#define QUESTION_COUNT_AT 4
#define ANSWER_COUNT_AT 6
#define POINTER_TO_QUESTION 0xc00c

static unsigned int number_at(const unsigned char *bytes)
{
	return (unsigned int)bytes[0] << 8 | bytes[1];
}

static char *lowered(char *text)
{
	for (char *c = text; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return text;
}

int dns_read_question(struct question *question, const unsigned char *message, size_t size)
{
	struct domain domain;
	struct error invalid;
	char *name;
	long length;

	size = MIN(size, sizeof(question->asked));
	if (size <= NS_HFIXEDSZ || message[2] & (FLAG_RESPONSE | FLAG_OPCODE) ||
	    number_at(message + QUESTION_COUNT_AT) != 1 ||
	    ares_expand_name(message + NS_HFIXEDSZ, message, (int)size, &name, &length) !=
		    ARES_SUCCESS)
		return -EBADMSG;
	snprintf(question->name, sizeof(question->name), "%s", *name ? lowered(name) : ".");
	ares_free_string(name);
	question->size = NS_HFIXEDSZ + (size_t)length + NS_QFIXEDSZ;
	if (question->size > size || number_at(message + question->size - 2) != ns_c_in)
		return -EBADMSG;
	memcpy(question->asked, message, question->size);
	question->type = (int)number_at(message + question->size - NS_QFIXEDSZ);
	/* A label can hold a dot, and so pose as a subdomain. Such a name matches no rule. */
	question->is_host_name = !strpbrk(question->name, "*:") &&
				 domain_parse(question->name, &domain, &invalid) == 0 &&
				 strlen(question->name) + 2 == (size_t)length;
	return 0;
}

void dns_read_answer(struct answer *answer, const struct question *question,
		     const unsigned char *message, size_t size)
{
	struct ares_addrttl ipv4[DNS_MAX_ADDRESSES];
	struct ares_addr6ttl ipv6[DNS_MAX_ADDRESSES];
	bool is_ipv4 = question->type == ns_t_a;
	struct hostent *host = NULL;
	int count = DNS_MAX_ADDRESSES;

	if ((is_ipv4 ? ares_parse_a_reply(message, (int)size, &host, ipv4, &count)
		     : ares_parse_aaaa_reply(message, (int)size, &host, ipv6, &count)) !=
	    ARES_SUCCESS)
		return;
	answer->ttl = INT32_MAX;
	for (int i = 0; i < count; i++) {
		struct endpoint *address = &answer->addresses[answer->count++];

		*address = (struct endpoint){ { 0, 0, htonl(0xffff),
						is_ipv4 ? ipv4[i].ipaddr.s_addr : 0 } };
		if (!is_ipv4)
			memcpy(address->address, &ipv6[i].ip6addr, sizeof(address->address));
		answer->ttl =
			MIN(answer->ttl, (uint32_t)MAX(is_ipv4 ? ipv4[i].ttl : ipv6[i].ttl, 0));
	}
	for (char **alias = host->h_aliases; alias && *alias; alias++)
		vec_push(&answer->chain, lowered(copy_text(*alias)));
	if (host->h_name)
		vec_push(&answer->chain, lowered(copy_text(host->h_name)));
	ares_free_hostent(host);
}

static void append(dns_message *message, const void *bytes, size_t size)
{
	vec_reserve(message, message->count + size);
	memcpy(message->items + message->count, bytes, size);
	message->count += size;
}

static void clear_records(dns_message *reply, const struct question *question)
{
	reply->count = question->size;
	memset(reply->items + ANSWER_COUNT_AT, 0, NS_HFIXEDSZ - ANSWER_COUNT_AT);
}

dns_message dns_reply(const struct question *question, int code, const struct answer *answer)
{
	uint16_t size = question->type == ns_t_a ? NS_INADDRSZ : NS_IN6ADDRSZ;
	dns_message reply = { 0 };

	append(&reply, question->asked, question->size);
	clear_records(&reply, question);
	reply.items[2] = FLAG_RESPONSE | (reply.items[2] & FLAG_RECURSION_DESIRED);
	reply.items[3] = (unsigned char)(FLAG_RECURSION_AVAILABLE | code);
	for (size_t i = 0; answer && i < answer->count; i++) {
		const uint16_t record[] = {
			htons(POINTER_TO_QUESTION),
			htons((uint16_t)question->type),
			htons(ns_c_in),
			htons((uint16_t)(answer->ttl >> 16)),
			htons((uint16_t)answer->ttl),
			htons(size),
		};

		append(&reply, record, sizeof(record));
		append(&reply, (const char *)answer->addresses[i].address + NS_IN6ADDRSZ - size,
		       size);
		reply.items[ANSWER_COUNT_AT + 1]++;
	}
	return reply;
}

dns_message dns_relay(const struct question *question, const unsigned char *message, size_t size)
{
	dns_message reply = { 0 };

	if (size < question->size)
		return dns_reply(question, ns_r_servfail, NULL);
	append(&reply, message, size);
	memcpy(reply.items, question->asked, sizeof(uint16_t));
	memcpy(reply.items + NS_HFIXEDSZ, question->asked + NS_HFIXEDSZ,
	       question->size - NS_HFIXEDSZ);
	return reply;
}

void dns_fit_datagram(dns_message *reply, const struct question *question)
{
	if (reply->count <= DNS_UDP_MAX)
		return;
	clear_records(reply, question);
	reply->items[2] |= FLAG_TRUNCATED;
}
