/* Turns an event into a line for people or an object for programs. */
#pragma once

#include "base/buffer.h"
#include "trace/events.h"

static inline size_t event_size(const struct trace_event *event)
{
	return sizeof(*event) + event->lengths[0] + event->lengths[1];
}

/* The errno that a call returned, or 0. */
int event_errno(const struct trace_event *event);

/* Such as `close(3) = 0 <0.000002>`. Nothing in it can drive a terminal. */
void event_add_text(struct buffer *out, const struct trace_event *event);

/* The same and the process, as members of a JSON object. The caller adds the braces and the time.
 */
void event_add_json(struct buffer *out, const struct trace_event *event);
