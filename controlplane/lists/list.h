/*
 * One list as the control plane knows it: the union of what its origins hold. It reads no clock
 * and does no I/O; an observer hears each time a key joins or leaves the union, and
 * each time that its units change.
 */
#pragma once

#include "controlplane/lists/pair_key.h"
#include "controlplane/lists/table.h"

#define PREFIX_KEY_BYTES (sizeof(struct address) + 1)

#define EXPIRY_GROUPS 4096
#define LIST_MEMO_BYTES 512

struct list;
typedef void list_observer(void *context, const struct list *list, struct span key, bool present);

struct list {
	enum list_id id;
	struct table table;
	size_t count;    /* in the union */
	size_t capacity; /* of the dataplane's tables */
	/* Grows whenever what is saved changes: mirrored origins, a ban's end, pins or the memo. */
	uint64_t revision;
	/* Texts that are saved and restored with the list. */
	char memo[LIST_MEMO_BYTES], ban_memo[LIST_MEMO_BYTES];
	int64_t next_expiry_ms;
	/* The same for groups of slots, so that one ban's end costs no walk over millions. */
	int64_t group_expiry_ms[EXPIRY_GROUPS];
	struct {
		uint16_t number;
		size_t held;  /* entries with this origin */
		size_t found; /* those of them that the latest scan has met */
	} scans[MIRRORED_ORIGINS];
	list_observer *observer;
	void *observer_context;
};

extern const char *const list_names[LIST_COUNT];
/* Those whose changes are most pressing, and that are short, come first. */
extern const enum list_id lists_by_urgency[LIST_COUNT];
extern const char *const origin_names[ORIGIN_COUNT];

/* A key is an item, a user, a pair_key, or the first bytes of a prefix without host bits. */
static inline struct span prefix_key(const struct prefix *prefix)
{
	return (struct span){(const char *)prefix, PREFIX_KEY_BYTES};
}

static inline struct prefix key_prefix(struct span key)
{
	struct prefix prefix;

	memset(&prefix, 0, sizeof(prefix));
	memcpy(&prefix, key.data, PREFIX_KEY_BYTES);
	return prefix;
}

void list_init(struct list *list, enum list_id id, const struct table_sizes *sizes);
void list_release(struct list *list);

/* For any origin but bans. The pointer is valid until the list changes. */
struct entry *list_add(struct list *list, struct span key, enum origin origin);
/* For LIST_STOCK. Adds the key if it is new. */
void list_set_units(struct list *list, struct span key, uint32_t units);
/* Of bans that overlap, the last to end counts. */
void list_ban(struct list *list, struct span key, int64_t until_ms);
void list_remove(struct list *list, struct span key, enum origin origin);
void list_expire(struct list *list, int64_t now_ms);

/* NULL unless it is in the union. The pointer is valid until the list changes. */
const struct entry *list_find(const struct list *list, struct span key);
/* The narrowest entry that equals or contains the prefix. */
const struct entry *list_find_cover(const struct list *list, const struct prefix *prefix);
/* Start `slot` at 0. The list may change between calls. NULL at the end. */
const struct entry *list_next(const struct list *list, uint32_t *slot);

/*
 * A scan replaces what a mirrored origin holds: additions apply as they are found, and removals
 * at the end. One that is never ended removes nothing. `until_ms` is for bans.
 */
void list_scan_begin(struct list *list, enum origin origin);
void list_scan_found(struct list *list, enum origin origin, struct span key, int64_t until_ms);
void list_scan_end(struct list *list, enum origin origin);
/* The same in steps. Start `slot` at 0. Returns whether the scan has ended. */
bool list_scan_sweep(struct list *list, enum origin origin, uint32_t *slot, uint32_t most_slots);

/* Scans leave a key alone from a local change until Redis confirms it. Pins nest. */
void list_pin(struct list *list, struct span key, enum origin origin);
void list_unpin(struct list *list, struct span key, enum origin origin);
