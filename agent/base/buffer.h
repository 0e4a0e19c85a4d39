/* Text that is built piece by piece, for the places where printf() would take most of the time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"

/* Starts zeroed. The bytes have no NUL after them. */
struct buffer {
	char *items;
	size_t count;
	size_t capacity;
};

void buffer_free(struct buffer *buffer);
#define AUTO_BUFFER CLEANUP(buffer_free)

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
	if (!buffer->items || buffer->count + size > buffer->capacity)
		vec_reserve(buffer, buffer->count + size + 64);
	memcpy(buffer->items + buffer->count, bytes, size);
	buffer->count += size;
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

void buffer_add_texts(struct buffer *buffer, const char *const *texts);
#define BUFFER_ADD(buffer, ...) buffer_add_texts(buffer, (const char *const[]){ __VA_ARGS__, NULL })

/* As %lld, as %0*llu with up to 20 digits, and as %#llx. */
void buffer_add_number(struct buffer *buffer, int64_t number);
void buffer_add_digits(struct buffer *buffer, uint64_t number, int least);
void buffer_add_hex(struct buffer *buffer, uint64_t number);

/* The text so far, good until the buffer changes. */
const char *buffer_text(struct buffer *buffer);

/* The same as a new string. The buffer is then empty. */
char *buffer_take(struct buffer *buffer);
