/* Appends texts and numbers. */
#include "base/buffer.h"

#define MOST_DIGITS 20

void buffer_free(struct buffer *buffer)
{
	free(buffer->items);
}

void buffer_add_texts(struct buffer *buffer, const char *const *texts)
{
	for (; *texts; texts++)
		buffer_add_text(buffer, *texts);
}

static inline void add_in_base(struct buffer *buffer, uint64_t number, unsigned int base, int least)
{
	char digits[MOST_DIGITS];
	int count = 0;

	for (; count < MOST_DIGITS && (number || count < least); number /= base)
		digits[MOST_DIGITS - ++count] = "0123456789abcdef"[number % base];
	buffer_add(buffer, digits + MOST_DIGITS - count, (size_t)count);
}

void buffer_add_digits(struct buffer *buffer, uint64_t number, int least)
{
	add_in_base(buffer, number, 10, least);
}

void buffer_add_number(struct buffer *buffer, int64_t number)
{
	if (number < 0)
		buffer_add_text(buffer, "-");
	buffer_add_digits(buffer, number < 0 ? -(uint64_t)number : (uint64_t)number, 1);
}

void buffer_add_hex(struct buffer *buffer, uint64_t number)
{
	if (number)
		buffer_add_text(buffer, "0x");
	add_in_base(buffer, number, 16, 1);
}

const char *buffer_text(struct buffer *buffer)
{
	buffer_add(buffer, "", 1);
	buffer->count--;
	return buffer->items;
}

char *buffer_take(struct buffer *buffer)
{
	buffer_add(buffer, "", 1);
	buffer->count = buffer->capacity = 0;
	return TAKE(buffer->items);
}
