/* What one CLI command, ban or saved record does to a list. A plain value, so that it can be queued
 * and saved. */
#pragma once

#include "controlplane/lists/list.h"

enum change_kind {
	CHANGE_ADD,
	CHANGE_BAN,
	CHANGE_REMOVE, /* from the set and the bans alike */
	CHANGE_UNITS,  /* of stock; only ever restored */
};

struct change {
	enum list_id list;
	enum change_kind kind;
	union {
		int64_t until_ms; /* of a ban */
		int64_t units;
	};
	uint16_t key_length;
	char key[LIST_MAX_KEY_BYTES];
};

static inline struct span change_key(const struct change *change)
{
	return (struct span){change->key, change->key_length};
}

static inline void change_set_key(struct change *change, struct span key)
{
	change->key_length = (uint16_t)key.length;
	span_put(change->key, key);
}

static inline bool change_touches(const struct change *change, enum origin origin)
{
	return change->kind == CHANGE_REMOVE ||
	       (change->kind == CHANGE_BAN) == (origin == ORIGIN_BAN);
}

/*
 * For a list that has followed a Redis, while none is configured: pins then tell the CLI's changes,
 * which that Redis is owed, from what it gave and may since have taken back.
 */
static inline void change_keep_for_redis(const struct change *change, struct list *list)
{
	for (enum origin origin = 0; list->memo[0] && origin < MIRRORED_ORIGINS; origin++) {
		const struct entry *entry = table_find(&list->table, change_key(change));

		if (change_touches(change, origin) && !(entry && entry->pins[origin]))
			list_pin(list, change_key(change), origin);
	}
}

static inline void change_apply(const struct change *change, struct list *list)
{
	switch (change->kind) {
	case CHANGE_ADD:
		list_add(list, change_key(change), ORIGIN_SET);
		break;
	case CHANGE_BAN:
		list_ban(list, change_key(change), change->until_ms);
		break;
	case CHANGE_UNITS:
		list_set_units(list, change_key(change), (uint32_t)change->units);
		break;
	case CHANGE_REMOVE:
		list_remove(list, change_key(change), ORIGIN_SET);
		list_remove(list, change_key(change), ORIGIN_BAN);
		break;
	}
}
