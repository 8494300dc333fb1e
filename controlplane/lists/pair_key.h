/* The keys of the per-item lists: two texts, as in common/message.h. */
#pragma once

#include <endian.h>

#include "common/message.h"

#define LIST_MAX_KEY_BYTES (2 + 2 * MESSAGE_MAX_TEXT_BYTES)

static inline struct span pair_key(struct span item, struct span second,
				   char text[LIST_MAX_KEY_BYTES])
{
	char *end = text;

	*end++ = (char)item.length;
	end = span_put(end, item);
	*end++ = (char)second.length;
	end = span_put(end, second);
	return (struct span){text, (size_t)(end - text)};
}

/* False if it is no such key. */
static inline bool pair_key_split(struct span key, struct span *item, struct span *second)
{
	*item = *second = SPAN("");
	return message_take_text(&key, item) && message_take_text(&key, second) && key.length == 0;
}

static inline struct span stock_key_make(struct span item, uint64_t slot,
					 char text[LIST_MAX_KEY_BYTES])
{
	uint64_t big_endian = htobe64(slot);

	return pair_key(item, (struct span){(const char *)&big_endian, sizeof(big_endian)}, text);
}

/* From the second text of a stock's key. */
static inline uint64_t stock_slot_read(struct span second)
{
	uint64_t big_endian = 0;

	memcpy(&big_endian, second.data, MIN(second.length, sizeof(big_endian)));
	return be64toh(big_endian);
}
