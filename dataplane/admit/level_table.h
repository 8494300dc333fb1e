/* A key_set whose keys each carry a number: one writer, and any number of lock-free readers. */
#pragma once

#include "admit/key_set.h"

#define LEVEL_LINE_KEYS 5

struct level_line {
	_Atomic uint64_t keys[LEVEL_LINE_KEYS]; /* 0: vacant */
	_Atomic uint32_t levels[LEVEL_LINE_KEYS];
	_Atomic uint32_t passed; /* keys that found this line full and went on */
};

struct level_table {
	struct level_line *lines;
	uint32_t line_count;
	uint32_t capacity;
	_Atomic uint32_t count;
};

/* False when memory is short. Releasing a zeroed table is harmless. */
bool level_table_init(struct level_table *table, uint32_t capacity);
void level_table_release(struct level_table *table);
/* Only while nobody reads the table. */
void level_table_clear(struct level_table *table);

/* False if the key is new and the table full. */
bool level_table_set(struct level_table *table, uint64_t key, uint32_t level);
void level_table_remove(struct level_table *table, uint64_t key);
/* False if the key is absent. */
bool level_table_get(const struct level_table *table, uint64_t key, uint32_t *level);

static inline void level_table_prefetch(const struct level_table *table, uint64_t key)
{
	__builtin_prefetch(&table->lines[hash_reduce(key, table->line_count)]);
}
