/*
 * The blacklist, the allowlist and the sold-out items. One thread that is not an lcore writes;
 * any number of lcores read at the same time, without locks.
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
 * For the writer. LIST_SOLD_OUT takes items and the others prefixes. An addition that finds the
 * list full is left out and counted as rejected.
 */
void lists_edit_prefix(struct lists *lists, enum list_id list, enum list_edit edit,
		       const struct prefix *prefix);
void lists_edit_item(struct lists *lists, enum list_id list, enum list_edit edit, struct span item);

void lists_clear_spare(struct lists *lists, enum list_id list);
/* The old list becomes the spare: let every reader finish its burst before clearing that. */
void lists_publish_spare(struct lists *lists, enum list_id list);

struct list_state lists_state(const struct lists *lists, enum list_id list);
