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

enum form {
	FORM_NUMBER,
	FORM_WORD,   /* pinfold's own words: flags, a pointer, an IP address */
	FORM_STRING, /* the tool's bytes */
	FORM_LIST,   /* of strings */
	FORM_UNREAD, /* a string's address, as a word */
};

struct argument {
	enum form form;
	int64_t number;
	strings texts;
	bool partial;
};

struct part {
	const char *bytes;
	size_t size;
	bool partial;
};

static void argument_free(struct argument *argument)
{
	strings_free(&argument->texts);
}

/* Takes the text. */
static struct argument of_text(enum form form, char *text)
{
	struct argument argument = { form };

	vec_push(&argument.texts, text);
	return argument;
}

static struct argument of_pointer(enum form form, __u64 address)
{
	return of_text(address ? form : FORM_WORD,
		       address ? format_text("%#llx", address) : copy_text("NULL"));
}

static struct argument of_strings(enum form form, struct part part)
{
	struct argument argument = { form, .partial = part.partial };

	for (size_t at = 0; at < part.size && (!at || form == FORM_LIST);
	     at += strlen(*vec_last(&argument.texts)) + 1)
		vec_push(&argument.texts, must(strndup(part.bytes + at, part.size - at)));
	return argument;
}

static struct argument of_address(struct part part)
{
	union {
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address = { 0 };
	const size_t head = sizeof(sa_family_t);
	struct endpoint endpoint = { 0 };

	memcpy(&address, part.bytes, part.size < sizeof(address) ? part.size : sizeof(address));
	endpoint.port = ntohs(address.v4.sin_port);
	if (address.v4.sin_family == AF_UNIX && part.size > head) {
		bool abstract = !part.bytes[head];

		return of_text(FORM_STRING, format_text("%s%.*s", abstract ? "@" : "",
							(int)(part.size - head - abstract),
							part.bytes + head + abstract));
	}
	if (address.v4.sin_family == AF_INET && part.size >= sizeof(address.v4)) {
		endpoint.address[2] = htonl(0xffff);
		endpoint.address[3] = address.v4.sin_addr.s_addr;
	} else if (address.v4.sin_family == AF_INET6 &&
		   part.size >= offsetof(struct sockaddr_in6, sin6_scope_id)) {
		memcpy(endpoint.address, &address.v6.sin6_addr, sizeof(endpoint.address));
	} else {
		return of_text(FORM_WORD, names_of_value('D', address.v4.sin_family));
	}
	return of_text(FORM_WORD, endpoint_to_text(&endpoint));
}

static struct argument of_open_how(struct part part, __u64 address)
{
	uint64_t flags;

	if (part.size < sizeof(flags))
		return of_pointer(FORM_WORD, address);
	memcpy(&flags, part.bytes, sizeof(flags));
	return of_text(FORM_WORD, names_of_value('O', flags));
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

static struct argument decode(const struct trace_event *event, const struct signature *signature,
			      size_t position)
{
	struct part part = part_of(event, &signature->shape, position);
	char letter = signature->arguments[position];
	__u64 value = event->args[position];

	switch (letter) {
	case 'f':
		if ((int)value == AT_FDCWD)
			return of_text(FORM_WORD, copy_text("AT_FDCWD"));
		/* fall through */
	case 'd':
		return (struct argument){ FORM_NUMBER, (int)value };
	case 'l':
		return (struct argument){ FORM_NUMBER, (int64_t)value };
	case 'x':
		return of_text(FORM_WORD, format_text("%#llx", value));
	case 'o':
		return of_text(FORM_WORD, format_text("%#o", (unsigned int)(value & 0177777)));
	case 'p':
		return of_pointer(FORM_WORD, value);
	case 's':
	case 'v':
		return part.size ? of_strings(letter == 's' ? FORM_STRING : FORM_LIST, part)
				 : of_pointer(FORM_UNREAD, value);
	case 'S':
		return part.size ? of_strings(FORM_STRING, part) : of_pointer(FORM_WORD, value);
	case 'a':
	case 'A':
	case 'm':
		return part.size ? of_address(part) : of_pointer(FORM_WORD, value);
	case 'h':
		return of_open_how(part, value);
	default:
		return of_text(FORM_WORD, names_of_value(letter, value));
	}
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

static void write_argument(FILE *out, const struct argument *argument)
{
	if (argument->form == FORM_NUMBER)
		fprintf(out, "%lld", (long long)argument->number);
	fputs(argument->form == FORM_LIST ? "[" : "", out);
	vec_each(text, &argument->texts) {
		bool is_tools = argument->form == FORM_STRING || argument->form == FORM_LIST;
		AUTO_FREE char *quoted = is_tools ? text_in_quotes(*text) : NULL;

		fprintf(out, "%s%s", text > argument->texts.items ? ", " : "",
			quoted ? quoted : *text);
	}
	fputs(argument->partial ? "..." : "", out);
	fputs(argument->form == FORM_LIST ? "]" : "", out);
}

static void write_result(FILE *out, const struct trace_event *event,
			 const struct signature *signature)
{
	AUTO_FREE char *error = event_errno(event) ? name_of_errno(event_errno(event)) : NULL;
	__u64 microseconds = (event->end - event->start) / 1000;

	if (event->kind != TRACE_RETURNED)
		fputs(event->kind == TRACE_ENTERED ? " ..." : " = ?", out);
	else if (error)
		fprintf(out, " = -1 %s", error);
	else
		fprintf(out, signature->returns_address ? " = %#llx" : " = %lld", event->result);
	if (event->end != event->start)
		fprintf(out, " <%llu.%06llu>", microseconds / 1000000, microseconds % 1000000);
}

char *event_to_text(const struct trace_event *event)
{
	const struct signature *signature = signature_of(event->number);
	char *text;
	size_t size;
	FILE *out = must(open_memstream(&text, &size));

	fprintf(out, "%s(", signature->name);
	for (size_t i = 0; i < count_arguments(event, signature); i++) {
		CLEANUP(argument_free) struct argument argument = decode(event, signature, i);

		fputs(i ? ", " : "", out);
		write_argument(out, &argument);
	}
	fputc(')', out);
	write_result(out, event, signature);
	fclose(out);
	return must(text);
}

/* A plain string, unless there is more to say of it. */
static json_t *string_to_json(const char *bytes)
{
	json_t *plain = json_string(bytes), *object = plain ? NULL : json_object();

	if (object)
		json_set_bytes(object, "text", bytes);
	return plain ? plain : object;
}

static json_t *argument_to_json(const struct argument *argument)
{
	json_auto_t *list = json_array();

	vec_each(text, &argument->texts)
		json_array_append_new(list, string_to_json(*text));
	switch (argument->form) {
	case FORM_NUMBER:
		return json_integer(argument->number);
	case FORM_LIST:
		return json_incref(list);
	case FORM_UNREAD:
		return json_pack("{sO}", "unread", json_array_get(list, 0));
	default:
		return json_incref(json_array_get(list, 0));
	}
}

json_t *event_to_json(const struct trace_event *event)
{
	const struct signature *signature = signature_of(event->number);
	AUTO_FREE char *comm = must(strndup(event->comm, sizeof(event->comm)));
	AUTO_FREE char *error = event_errno(event) ? name_of_errno(event_errno(event)) : NULL;
	json_t *args = json_array(), *object;
	bool partial = false;

	for (size_t i = 0; i < count_arguments(event, signature); i++) {
		CLEANUP(argument_free) struct argument argument = decode(event, signature, i);

		json_array_append_new(args, argument_to_json(&argument));
		partial |= argument.partial;
	}
	object = json_pack("{sI sI so ss so so ss*}", "pid", (json_int_t)event->pid, "tid",
			   (json_int_t)event->tid, "comm", json_text(comm), "syscall",
			   signature->name, "args", args, "result",
			   event->kind == TRACE_RETURNED ? json_integer(error ? -1 : event->result)
							 : json_null(),
			   "errno", error);
	if (event->end != event->start)
		json_object_set_new(object, "durationNs",
				    json_integer((json_int_t)(event->end - event->start)));
	if (event->kind == TRACE_ENTERED)
		json_object_set_new(object, "unfinished", json_true());
	if (partial)
		json_object_set_new(object, "partial", json_true());
	return object;
}
