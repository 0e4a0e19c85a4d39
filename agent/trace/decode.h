/* Turns an event into a line for people or an object for programs. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "trace/events.h"

static inline size_t event_size(const struct trace_event *event)
{
	return sizeof(*event) + event->lengths[0] + event->lengths[1];
}

/* The errno that a call returned, or 0. */
int event_errno(const struct trace_event *event);

/* Such as `close(3) = 0 <0.000002>`. Nothing in it can drive a terminal. */
char *event_to_text(const struct trace_event *event);

/* The same, with the process. The caller adds the time. */
json_t *event_to_json(const struct trace_event *event);
