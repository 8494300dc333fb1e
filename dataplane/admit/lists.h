/*
 * What the box knows of addresses, users and items: see enum list_id. One thread that is not an
 * lcore writes; any number of lcores read at the same time, without locks.
 */
#pragma once

#include "common/hash.h"
#include "common/message.h"

struct lists;

/* NULL when memory is short. */
struct lists *lists_create(const struct table_sizes *sizes, const struct hash_key *key);
void lists_destroy(struct lists *lists);

/* On the blacklist and not on the allowlist. */
bool lists_blocks(const struct lists *lists, const struct address *address);
/*
 * A bit for each of up to 64 addresses that it blocks. They wait for memory together.
 * `expects_most` is only a hint, and spares a flood from listed addresses one table.
 */
uint64_t lists_block_which(const struct lists *lists, const struct address *const *addresses,
			   unsigned count, bool expects_most);
bool lists_allows(const struct lists *lists, const struct address *address);
/* Stands for the item in any table. */
uint64_t lists_item_key(const struct lists *lists, struct span item);
void lists_prefetch_item(const struct lists *lists, uint64_t item_key);
bool lists_sold_out(const struct lists *lists, uint64_t item_key);

/* Stands for the user in the three lookups that follow. */
uint64_t lists_user_key(const struct lists *lists, struct span user);
bool lists_blocks_user(const struct lists *lists, uint64_t user_key);
bool lists_reserved(const struct lists *lists, uint64_t item_key, uint64_t user_key);
bool lists_bought(const struct lists *lists, uint64_t item_key, uint64_t user_key);
/* While it is false, no request's user need be read for lists_blocks_user. */
bool lists_blocks_any_user(const struct lists *lists);

struct stock_level {
	bool is_known;
	bool is_missing; /* known only from `missing_stock: sold_out` */
	uint32_t units;
};

#define STOCK_NO_OPENING INT64_MIN

/*
 * `opening_local_s` is when the route's opening started: Unix seconds plus its zone's offset then.
 * It counts only where each slot has its own stock, and there STOCK_NO_OPENING gives unknown.
 */
struct stock_level lists_stock(const struct lists *lists, uint64_t item_key,
			       int64_t opening_local_s);
/* While it is false, every stock is unknown. */
bool lists_know_any_stock(const struct lists *lists);

static inline bool stock_is_sold_out(struct stock_level stock)
{
	return stock.is_known && stock.units == 0;
}

/*
 * Any lcore may hand a ban over. The control plane fetches it, puts it on the lists and shares it;
 * a repeat does no harm. An IPv6 client is banned with its /64. False if the queue is full, or the
 * user longer than MESSAGE_MAX_TEXT_BYTES.
 */
bool lists_ban_address(const struct lists *lists, const struct address *client,
		       uint64_t duration_ms);
bool lists_ban_user(const struct lists *lists, struct span user, uint64_t duration_ms);

enum list_edit {
	LIST_ADD,
	LIST_REMOVE,
	LIST_ADD_TO_SPARE,
	LIST_REMOVE_FROM_SPARE,
};

static inline bool list_edit_removes(enum list_edit edit)
{
	return edit == LIST_REMOVE || edit == LIST_REMOVE_FROM_SPARE;
}

static inline bool list_edit_is_of_spare(enum list_edit edit)
{
	return edit == LIST_ADD_TO_SPARE || edit == LIST_REMOVE_FROM_SPARE;
}

/*
 * For the writer, by the form of the list's entries: lists_edit_item takes blocked users too. An
 * addition that finds the list full is left out and counted as rejected.
 */
void lists_edit_prefix(struct lists *lists, enum list_id list, enum list_edit edit,
		       const struct prefix *prefix);
void lists_edit_item(struct lists *lists, enum list_id list, enum list_edit edit, struct span item);
void lists_edit_pair(struct lists *lists, enum list_id list, enum list_edit edit, struct span item,
		     struct span user);
/* An addition replaces the units that were known. For `slot`, see common/stock.h. */
void lists_edit_stock(struct lists *lists, enum list_edit edit, struct span item, uint64_t slot,
		      uint32_t units);
void lists_set_stock_rules(struct lists *lists, const struct stock_rules *rules);

/* Oldest first. False when none waits. */
bool lists_take_ban(struct lists *lists, struct ban *ban);
uint64_t lists_dropped_bans(const struct lists *lists);

void lists_clear_spare(struct lists *lists, enum list_id list);
/* The old list becomes the spare: let every reader finish its burst before clearing that. */
void lists_publish_spare(struct lists *lists, enum list_id list);

struct list_state lists_state(const struct lists *lists, enum list_id list);
