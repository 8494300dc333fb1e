/*
 * The hash table under a list. Entries lie in one array and keep their slot for life, so a walk
 * can pause and resume. The buckets are sized once: no rehash ever stalls the event loop.
 */
#pragma once

#include "common/hash.h"
#include "common/span.h"

/* The first two are mirrored in Redis, when there is one, and are what the CLI changes. */
enum origin {
	ORIGIN_SET,
	ORIGIN_BAN,
	ORIGIN_CONFIG,
	ORIGIN_FILE,
	ORIGIN_COUNT
};

#define MIRRORED_ORIGINS 2

/* 40 bytes with a prefix as its key. */
struct entry {
	union {
		int64_t banned_until_ms;
		int64_t units; /* of stock */
		int64_t mark;  /* in a set of users, of the last scan that found it */
		void *record;  /* in a table that is no list's */
	};
	uint32_t next;                        /* in its bucket or the free list: a slot plus one */
	uint16_t pins[MIRRORED_ORIGINS];      /* changes that Redis has not yet confirmed */
	uint16_t last_scan[MIRRORED_ORIGINS]; /* that found it */
	uint16_t key_length : 15;
	uint16_t is_key_elsewhere : 1; /* it did not fit, so `key` holds a pointer to it */
	uint8_t origins;               /* a bit each; with none, it is not on the list */
	char key[];
};

struct table {
	struct hash_key hash_key;
	uint32_t *buckets;
	char *entries;
	size_t entry_bytes;
	uint32_t bucket_count;
	uint32_t slot_count; /* ever used; a free slot has no origins */
	uint32_t slot_capacity;
	uint32_t first_free;
};

/* It holds longer keys, and more than `expected_count`, too: a little slower. */
void table_init(struct table *table, size_t usual_key_bytes, uint32_t expected_count);
void table_release(struct table *table);

struct entry *table_find(const struct table *table, struct span key);
/* Finds the entry, or adds a zeroed one. Pointers to other entries become invalid. */
struct entry *table_obtain(struct table *table, struct span key);
void table_remove(struct table *table, struct entry *entry);

#define TABLE_PREFETCH_KEYS 64
/* Lets up to that many keys wait for memory together, before each is looked up. */
void table_prefetch(const struct table *table, const struct span *keys, size_t count);

static inline struct entry *table_at(const struct table *table, uint32_t slot)
{
	return (struct entry *)(table->entries + slot * table->entry_bytes);
}

static inline uint32_t table_slot_of(const struct table *table, const struct entry *entry)
{
	return (uint32_t)((size_t)((const char *)entry - table->entries) / table->entry_bytes);
}

static inline struct span entry_key(const struct entry *entry)
{
	struct span key = {entry->key, entry->key_length};

	if (entry->is_key_elsewhere)
		memcpy(&key.data, entry->key, sizeof(key.data));
	return key;
}

static inline bool entry_has(const struct entry *entry, enum origin origin)
{
	return entry->origins & (1u << origin);
}
