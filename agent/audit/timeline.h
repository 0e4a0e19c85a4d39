/* Counts over time, in a fixed number of slots that widen as the span grows. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#define TIMELINE_SLOTS 120

enum series {
	SERIES_ALARMS,
	SERIES_DENIALS,
	SERIES_OBSERVED,
	SERIES_SANDBOXES,
	SERIES_COUNT,
};

struct timeline {
	int64_t width;	     /* in seconds; 0 while it is empty */
	int64_t first, last; /* in seconds since 1970 */
	long long counts[TIMELINE_SLOTS][SERIES_COUNT];
};

void timeline_add(struct timeline *timeline, int64_t seconds, enum series series, long long count);

/* `first`, `last`, `width`, `start`, and `slots`: for each a list of counts, by series. */
json_t *timeline_to_json(const struct timeline *timeline);
