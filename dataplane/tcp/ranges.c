#include "tcp/ranges.h"

#define MOST_RANGES (BUFFER_BYTES / sizeof(struct sequence_range))

/* Makes the ranges from `from` on start at index `to`. */
static void shift(struct range_set *set, uint32_t from, uint32_t to)
{
	memmove(&set->ranges[to], &set->ranges[from], (set->count - from) * sizeof(*set->ranges));
	set->count = set->count - from + to;
}

bool range_set_add(struct range_set *set, struct buffer_pool *pool, struct sequence_range range)
{
	if (!set->ranges) {
		if (pool->free_count == 0)
			return false;
		*set = (struct range_set){(struct sequence_range *)buffer_take(pool)->bytes, 0};
	}

	/* From the top, where nearly every addition lands. */
	uint32_t after = set->count;
	while (after > 0 && sequence_before(range.end, set->ranges[after - 1].start))
		after--;
	uint32_t first = after;
	for (; first > 0 && !sequence_before(set->ranges[first - 1].end, range.start); first--) {
		range.start = sequence_min(range.start, set->ranges[first - 1].start);
		range.end = sequence_max(range.end, set->ranges[first - 1].end);
	}
	if (first == after && set->count == MOST_RANGES)
		return false;

	shift(set, after, first + 1);
	set->ranges[first] = range;
	return true;
}

void range_set_make_room(struct range_set *set)
{
	uint32_t shortest = 0;

	if (set->count < MOST_RANGES)
		return;
	for (uint32_t i = 1; i < set->count; i++)
		if (range_length(set->ranges[i]) < range_length(set->ranges[shortest]))
			shortest = i;
	shift(set, shortest + 1, shortest);
}

void range_set_clear(struct range_set *set, struct buffer_pool *pool)
{
	if (set->ranges)
		buffer_give_back(pool, CONTAINER_OF(set->ranges, struct buffer, bytes));
	*set = (struct range_set){0};
}

void range_set_trim(struct range_set *set, struct buffer_pool *pool, uint32_t sequence)
{
	uint32_t gone = 0;

	while (gone < set->count && !sequence_before(sequence, set->ranges[gone].end))
		gone++;
	if (gone == set->count) {
		range_set_clear(set, pool);
		return;
	}
	shift(set, gone, 0);
	set->ranges[0].start = sequence_max(set->ranges[0].start, sequence);
}

uint32_t range_set_missing(const struct range_set *set, struct sequence_range range)
{
	uint32_t missing = range.end - range.start;

	for (uint32_t i = 0; i < set->count; i++) {
		uint32_t start = sequence_max(set->ranges[i].start, range.start);
		uint32_t end = sequence_min(set->ranges[i].end, range.end);

		if (sequence_before(start, end))
			missing -= end - start;
	}
	return missing;
}

struct sequence_range range_set_first_gap(const struct range_set *set, struct sequence_range range)
{
	for (uint32_t i = 0; i < set->count; i++) {
		if (sequence_before(range.start, set->ranges[i].start)) {
			range.end = sequence_min(range.end, set->ranges[i].start);
			break;
		}
		range.start = sequence_max(range.start, set->ranges[i].end);
	}
	range.start = sequence_min(range.start, range.end);
	return range;
}
