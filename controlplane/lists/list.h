/*
 * One list as the control plane knows it: the union of what its origins hold. It reads no clock
 * and does no I/O; an observer hears each time a key joins or leaves the union.
 */
#pragma once

#include "common/message.h"
#include "controlplane/lists/table.h"

#define PREFIX_KEY_BYTES (sizeof(struct address) + 1)

#define EXPIRY_GROUPS 4096

struct list;
typedef void list_observer(void *context, const struct list *list, struct span key, bool present);

struct list {
	enum list_id id;
	struct table table;
	size_t count; /* in the union */
	/* Grows whenever what is saved changes: mirrored origins, a ban's end, pins or the memo. */
	uint64_t revision;
	char memo[64]; /* text that is saved and restored with the list */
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
extern const char *const origin_names[ORIGIN_COUNT];

/* A key is an item's text, or the first bytes of a prefix without host bits. */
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

/* For any origin but bans. */
void list_add(struct list *list, struct span key, enum origin origin);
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
