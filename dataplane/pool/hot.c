#include "pool/internal.h"

#define MASK(bits) ((UINT64_C(1) << (bits)) - 1)

/* A counter is a tag, the millisecond at which its second began, and a count. */
#define COUNTER_TAG_BITS 16
#define START_BITS 24
#define COUNT_BITS 24
/* A hot item is a tag and the millisecond at which it cools. */
#define ITEM_TAG_BITS 24
#define UNTIL_BITS 40

_Static_assert(POLICY_MAX_HOT_RATE < MASK(COUNT_BITS), "a count can pass any rate");

/* Another item's request takes one off the count, so the busier of the two keeps the counter. */
static uint64_t counted(uint64_t counter, uint64_t tag, uint64_t now_ms)
{
	uint64_t count = counter & MASK(COUNT_BITS);
	/* One that another lcore has just begun may lie a moment ahead of this lcore's time. */
	uint64_t age_ms = (now_ms - (counter >> COUNT_BITS)) & MASK(START_BITS);
	bool is_over = age_ms >= 1000 && age_ms < MASK(START_BITS) - 1000;

	if (count == 0 || is_over)
		return (tag << START_BITS | (now_ms & MASK(START_BITS))) << COUNT_BITS | 1;
	if (counter >> (START_BITS + COUNT_BITS) != tag)
		return counter - 1;
	return counter + (count < MASK(COUNT_BITS));
}

static bool is_warm(uint64_t item, uint64_t now_ms)
{
	return now_ms < (item & MASK(UNTIL_BITS));
}

static bool is_tagged(uint64_t item, uint64_t key)
{
	return item >> UNTIL_BITS == (key & MASK(ITEM_TAG_BITS));
}

/* Two items that turn hot together may pick one place. The loser's next request tries again. */
static void heat(struct hot_items *hot, uint64_t key, uint64_t now_ms, uint64_t until_ms)
{
	_Atomic uint64_t *group = hot->groups[hash_reduce(key, HOT_GROUPS)];
	unsigned place = HOT_GROUP_ITEMS;
	uint64_t item = key << UNTIL_BITS | until_ms;

	for (unsigned i = 0; i < HOT_GROUP_ITEMS; i++) {
		uint64_t held = PEEK(group[i]);

		if (is_tagged(held, key)) {
			place = i;
			break;
		}
		if (!is_warm(held, now_ms))
			place = i;
	}
	if (place == HOT_GROUP_ITEMS)
		hot->missed++;
	else if (PEEK(group[place]) != item)
		POKE(group[place], item);
}

void hot_note_request(struct hot_items *hot, const struct policy_hot *rule, uint64_t key,
		      uint64_t now_ns)
{
	_Atomic uint64_t *word = &hot->counters[hash_reduce(key, HOT_COUNTERS)];
	uint64_t tag = key & MASK(COUNTER_TAG_BITS), now_ms = now_ns / NS_PER_MS;
	uint64_t seen = PEEK(*word), next;

	do
		next = counted(seen, tag, now_ms);
	while (!atomic_compare_exchange_weak(word, &seen, next));
	if (next >> (START_BITS + COUNT_BITS) == tag &&
	    (next & MASK(COUNT_BITS)) > rule->per_second)
		heat(hot, key, now_ms, now_ms + rule->lasts_ms);
}

bool hot_holds(const struct hot_items *hot, uint64_t key, uint64_t now_ns)
{
	const _Atomic uint64_t *group = hot->groups[hash_reduce(key, HOT_GROUPS)];

	for (unsigned i = 0; i < HOT_GROUP_ITEMS; i++) {
		uint64_t item = PEEK(group[i]);

		if (is_tagged(item, key) && is_warm(item, now_ns / NS_PER_MS))
			return true;
	}
	return false;
}

uint64_t hot_count(const struct hot_items *hot, uint64_t now_ns)
{
	uint64_t count = 0;

	for (unsigned group = 0; group < HOT_GROUPS; group++)
		for (unsigned i = 0; i < HOT_GROUP_ITEMS; i++)
			count += is_warm(PEEK(hot->groups[group][i]), now_ns / NS_PER_MS);
	return count;
}

int hot_compare_items(const void *first, const void *second)
{
	uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;

	return (a > b) - (a < b);
}
