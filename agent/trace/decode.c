/* Decodes arguments and results. The parts of an event are the tool's, and can hold anything. */
#include "trace/decode.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "policy/address.h"
#include "trace/names.h"
#include "trace/signatures.h"

#define LAST_ERRNO 4095

/* A viewer has to outrun the tool, so both forms are written straight into the line. */
struct writer {
	struct buffer *out;
	bool json;
	bool partial; /* a string has been cut short */
};

struct part {
	const char *bytes;
	size_t size;
	bool partial;
};

/* Goes around pinfold's own words, which need no escapes: flags, a pointer, an IP address. */
static void put_quote(const struct writer *writer)
{
	if (writer->json)
		buffer_add_text(writer->out, "\"");
}

static void put_word(const struct writer *writer, const char *word)
{
	put_quote(writer);
	buffer_add_text(writer->out, word);
	put_quote(writer);
}

static void put_hex(const struct writer *writer, __u64 value)
{
	put_quote(writer);
	buffer_add_hex(writer->out, value);
	put_quote(writer);
}

static void put_mode(const struct writer *writer, __u64 value)
{
	char digits[sizeof("0177777")];

	snprintf(digits, sizeof(digits), "%#o", (unsigned int)(value & 0177777));
	put_word(writer, digits);
}

static void put_names(const struct writer *writer, char set, __u64 value)
{
	put_quote(writer);
	names_add_value(writer->out, set, value);
	put_quote(writer);
}

static void put_pointer(const struct writer *writer, __u64 address)
{
	if (address)
		put_hex(writer, address);
	else
		put_word(writer, "NULL");
}

static void put_unread(const struct writer *writer, __u64 address)
{
	bool wrapped = writer->json && address;

	buffer_add_text(writer->out, wrapped ? "{\"unread\":" : "");
	put_pointer(writer, address);
	buffer_add_text(writer->out, wrapped ? "}" : "");
}

/* A plain string, unless there is more to say of it. */
static char *string_to_json(const char *bytes)
{
	json_auto_t *value = json_string(bytes);

	if (!value) {
		value = json_object();
		json_set_bytes(value, "text", bytes);
	}
	return json_to_text(value, JSON_COMPACT);
}

static void put_string(const struct writer *writer, const char *bytes)
{
	AUTO_FREE char *quoted = NULL;

	if (!bytes[plain_length(bytes)]) {
		BUFFER_ADD(writer->out, "\"", bytes, "\"");
		return;
	}
	quoted = writer->json ? string_to_json(bytes) : text_in_quotes(bytes);
	buffer_add_text(writer->out, quoted);
}

static void put_comma(const struct writer *writer, bool needed)
{
	if (needed)
		buffer_add_text(writer->out, writer->json ? "," : ", ");
}

static void put_strings(struct writer *writer, struct part part, bool list)
{
	buffer_add_text(writer->out, list ? "[" : "");
	for (size_t at = 0; at < part.size && (!at || list);) {
		AUTO_FREE char *string = must(strndup(part.bytes + at, part.size - at));

		put_comma(writer, at);
		put_string(writer, string);
		at += strlen(string) + 1;
	}
	writer->partial |= part.partial;
	BUFFER_ADD(writer->out, part.partial && !writer->json ? "..." : "", list ? "]" : "");
}

static void put_address(const struct writer *writer, struct part part)
{
	union {
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address = { 0 };
	const size_t head = sizeof(sa_family_t);
	struct endpoint endpoint = { 0 };
	AUTO_FREE char *text = NULL;

	memcpy(&address, part.bytes, part.size < sizeof(address) ? part.size : sizeof(address));
	endpoint.port = ntohs(address.v4.sin_port);
	if (address.v4.sin_family == AF_UNIX && part.size > head) {
		bool abstract = !part.bytes[head];

		text = format_text("%s%.*s", abstract ? "@" : "",
				   (int)(part.size - head - abstract),
				   part.bytes + head + abstract);
		put_string(writer, text);
		return;
	}
	if (address.v4.sin_family == AF_INET && part.size >= sizeof(address.v4)) {
		endpoint.address[2] = htonl(0xffff);
		endpoint.address[3] = address.v4.sin_addr.s_addr;
	} else if (address.v4.sin_family == AF_INET6 &&
		   part.size >= offsetof(struct sockaddr_in6, sin6_scope_id)) {
		memcpy(endpoint.address, &address.v6.sin6_addr, sizeof(endpoint.address));
	} else {
		put_names(writer, 'D', address.v4.sin_family);
		return;
	}
	text = endpoint_to_text(&endpoint);
	put_word(writer, text);
}

static struct part part_of(const struct trace_event *event, const struct trace_shape *shape,
			   size_t position)
{
	const char *bytes = (const char *)(event + 1);

	for (int i = 0; i < TRACE_PARTS; bytes += event->lengths[i++])
		if (shape->capture[i] && shape->position[i] == position)
			return (struct part){ bytes, event->lengths[i], event->partial >> i & 1 };
	return (struct part){ bytes };
}

/* An argument whose memory the kernel was to copy. */
static void put_part(struct writer *writer, char letter, struct part part, __u64 address)
{
	bool string = letter == 's' || letter == 'v';
	uint64_t flags;

	if (!part.size || (letter == 'h' && part.size < sizeof(flags))) {
		(string ? put_unread : put_pointer)(writer, address);
	} else if (string || letter == 'S') {
		put_strings(writer, part, letter == 'v');
	} else if (letter == 'h') {
		memcpy(&flags, part.bytes, sizeof(flags));
		put_names(writer, 'O', flags);
	} else {
		put_address(writer, part);
	}
}

static void put_argument(struct writer *writer, const struct trace_event *event,
			 const struct signature *signature, size_t position)
{
	char letter = signature->arguments[position];
	__u64 value = event->args[position];

	if (letter == 'f' && (int)value == AT_FDCWD)
		put_word(writer, "AT_FDCWD");
	else if (letter == 'f' || letter == 'd' || letter == 'l')
		buffer_add_number(writer->out, letter == 'l' ? (int64_t)value : (int)value);
	else if (letter == 'x')
		put_hex(writer, value);
	else if (letter == 'o')
		put_mode(writer, value);
	else if (letter == 'p')
		put_pointer(writer, value);
	else if (strchr("svSaAmh", letter))
		put_part(writer, letter, part_of(event, &signature->shape, position), value);
	else
		put_names(writer, letter, value);
}

/* open() reads its mode only when it can create a file. Otherwise the register holds anything. */
static size_t count_arguments(const struct trace_event *event, const struct signature *signature)
{
	size_t count = strlen(signature->arguments);

	return count - (ends_with(signature->arguments, "Oo") &&
			!(event->args[count - 2] & (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))));
}

int event_errno(const struct trace_event *event)
{
	return event->result < 0 && event->result >= -LAST_ERRNO ? (int)-event->result : 0;
}

static void put_arguments(struct writer *writer, const struct trace_event *event,
			  const struct signature *signature)
{
	for (size_t i = 0, count = count_arguments(event, signature); i < count; i++) {
		put_comma(writer, i);
		put_argument(writer, event, signature, i);
	}
}

static void add_result(struct buffer *out, const struct trace_event *event,
		       const struct signature *signature)
{
	if (event->kind != TRACE_RETURNED) {
		buffer_add_text(out, event->kind == TRACE_ENTERED ? " ..." : " = ?");
		return;
	}
	buffer_add_text(out, event_errno(event) ? " = -1 " : " = ");
	if (event_errno(event))
		names_add_errno(out, event_errno(event));
	else if (signature->returns_address)
		buffer_add_hex(out, (uint64_t)event->result);
	else
		buffer_add_number(out, event->result);
}

void event_add_text(struct buffer *out, const struct trace_event *event)
{
	const struct signature *signature = signature_of(event->number);
	__u64 microseconds = (event->end - event->start) / 1000;

	BUFFER_ADD(out, signature->name, "(");
	put_arguments(&(struct writer){ out }, event, signature);
	buffer_add_text(out, ")");
	add_result(out, event, signature);
	if (event->end == event->start)
		return;
	buffer_add_text(out, " <");
	buffer_add_digits(out, microseconds / 1000000, 1);
	buffer_add_text(out, ".");
	buffer_add_digits(out, microseconds % 1000000, 6);
	buffer_add_text(out, ">");
}

static void add_member(struct buffer *out, const char *start, int64_t number)
{
	buffer_add_text(out, start);
	buffer_add_number(out, number);
}

static void add_comm(const struct writer *writer, const struct trace_event *event)
{
	char comm[sizeof(event->comm) + 1] = "";
	json_auto_t *repaired = NULL;

	memcpy(comm, event->comm, sizeof(event->comm));
	if (comm[plain_length(comm)])
		repaired = json_text(comm);
	buffer_add_text(writer->out, ",\"comm\":");
	put_string(writer, repaired ? json_string_value(repaired) : comm);
}

void event_add_json(struct buffer *out, const struct trace_event *event)
{
	const struct signature *signature = signature_of(event->number);
	struct writer writer = { out, .json = true };

	add_member(out, "\"pid\":", event->pid);
	add_member(out, ",\"tid\":", event->tid);
	add_comm(&writer, event);
	BUFFER_ADD(out, ",\"syscall\":\"", signature->name, "\",\"args\":[");
	put_arguments(&writer, event, signature);
	if (event->kind == TRACE_RETURNED)
		add_member(out, "],\"result\":", event_errno(event) ? -1 : event->result);
	else
		buffer_add_text(out, "],\"result\":null");
	if (event_errno(event)) {
		buffer_add_text(out, ",\"errno\":\"");
		names_add_errno(out, event_errno(event));
		buffer_add_text(out, "\"");
	}
	if (event->end != event->start)
		add_member(out, ",\"durationNs\":", (int64_t)(event->end - event->start));
	if (event->kind == TRACE_ENTERED)
		buffer_add_text(out, ",\"unfinished\":true");
	if (writer.partial)
		buffer_add_text(out, ",\"partial\":true");
}
