/* A slot's place is its number modulo TIMELINE_SLOTS, so records may come in any order. */
#include "audit/timeline.h"

#include <sys/param.h>

#include "base/memory.h"

/* Each is a multiple of the one before, so slots merge whole. */
static int64_t wider(int64_t width)
{
	static const int64_t widths[] = { 5, 15, 60, 300, 900, 3600, 10800, 21600, 86400 };

	for (size_t i = 0; i < ARRAY_SIZE(widths); i++)
		if (widths[i] > width)
			return widths[i];
	return width * 2;
}

static void widen(struct timeline *timeline)
{
	struct timeline wide = { wider(timeline->width), timeline->first, timeline->last };
	int64_t width = timeline->width;

	for (int64_t slot = timeline->first / width; slot <= timeline->last / width; slot++)
		for (int series = 0; series < SERIES_COUNT; series++)
			wide.counts[slot * width / wide.width % TIMELINE_SLOTS][series] +=
				timeline->counts[slot % TIMELINE_SLOTS][series];
	*timeline = wide;
}

void timeline_add(struct timeline *timeline, int64_t seconds, enum series series, long long count)
{
	int64_t first, last;

	if (!timeline->width)
		*timeline = (struct timeline){ 1, seconds, seconds };
	first = MIN(timeline->first, seconds);
	last = MAX(timeline->last, seconds);
	while (last / timeline->width - first / timeline->width >= TIMELINE_SLOTS)
		widen(timeline);
	timeline->first = first;
	timeline->last = last;
	timeline->counts[seconds / timeline->width % TIMELINE_SLOTS][series] += count;
}

json_t *timeline_to_json(const struct timeline *timeline)
{
	int64_t width = MAX(timeline->width, 1), first = timeline->first / width;
	json_t *slots = json_array();

	for (int64_t slot = first; timeline->width && slot <= timeline->last / width; slot++) {
		json_t *counts = json_array();

		for (int series = 0; series < SERIES_COUNT; series++)
			json_array_append_new(
				counts,
				json_integer(timeline->counts[slot % TIMELINE_SLOTS][series]));
		json_array_append_new(slots, counts);
	}
	return json_pack("{sI sI sI sI so}", "first", (json_int_t)timeline->first, "last",
			 (json_int_t)timeline->last, "width", (json_int_t)width, "start",
			 (json_int_t)first * width, "slots", slots);
}
