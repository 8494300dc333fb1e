/*
 * A fixed set of fingerprints, for one writer and any number of lock-free readers. A key lies in
 * the cache line it hashes to, or in the next with room. Keys never move, so an edit never hides
 * another key, and a removal leaves no tombstone.
 */
#pragma once

#include <stdatomic.h>

#include "common/hash.h"

#define KEY_SET_LINE_KEYS 7

struct key_line {
	_Atomic uint64_t keys[KEY_SET_LINE_KEYS]; /* 0: vacant */
	_Atomic uint64_t passed;                  /* keys that found this line full and went on */
};

struct key_set {
	struct key_line *lines;
	uint32_t line_count;
	uint32_t capacity;
	_Atomic uint32_t count;
	bool is_mapped; /* by key_set_reserve */
	bool is_untouched;
};

enum set_addition {
	SET_ADDED,
	SET_ALREADY_THERE,
	SET_FULL,
};

/* False when memory is short. Releasing a zeroed set is harmless. */
bool key_set_init(struct key_set *set, uint32_t capacity);
/* The same for a large set that may never be used: it takes its pages at the first addition. */
bool key_set_reserve(struct key_set *set, uint32_t capacity);
void key_set_release(struct key_set *set);

/* Only while nobody reads the set. */
void key_set_clear(struct key_set *set);

enum set_addition key_set_add(struct key_set *set, uint64_t key);
/* False if the key was absent. */
bool key_set_remove(struct key_set *set, uint64_t key);

bool key_set_contains(const struct key_set *set, uint64_t key);

static inline uint32_t key_set_count(const struct key_set *set)
{
	return set->count;
}

static inline void key_set_prefetch(const struct key_set *set, uint64_t key)
{
	__builtin_prefetch(&set->lines[hash_reduce(key, set->line_count)]);
}
