#include "admit/level_table.h"

#include <string.h>

#include "common/memory.h"

_Static_assert(sizeof(struct level_line) == CACHE_LINE_BYTES, "a lookup reads one cache line");

struct place {
	struct level_line *line; /* NULL: nowhere */
	unsigned index;
};

bool level_table_init(struct level_table *table, uint32_t capacity)
{
	uint32_t line_count = capacity / 3 + 1;

	*table = (struct level_table){.lines = table_allocate(line_count, sizeof(*table->lines)),
				      .line_count = line_count,
				      .capacity = capacity};
	return table->lines != NULL;
}

void level_table_release(struct level_table *table)
{
	table_free(table->lines);
}

void level_table_clear(struct level_table *table)
{
	if (table->count > 0)
		memset(table->lines, 0, table->line_count * sizeof(*table->lines));
	table->count = 0;
}

static uint64_t stored_form(uint64_t key)
{
	return key | 1;
}

static struct level_line *home_line(const struct level_table *table, uint64_t key)
{
	return &table->lines[hash_reduce(key, table->line_count)];
}

static struct level_line *next_line(const struct level_table *table, struct level_line *line)
{
	return line + 1 == table->lines + table->line_count ? table->lines : line + 1;
}

/* LEVEL_LINE_KEYS if the line does not have it. */
static unsigned index_in(const struct level_line *line, uint64_t stored)
{
	unsigned index = 0;

	while (index < LEVEL_LINE_KEYS && line->keys[index] != stored)
		index++;
	return index;
}

static struct place find(const struct level_table *table, uint64_t key)
{
	struct level_line *line = home_line(table, key);

	/* In a tiny table, every line may have been passed. */
	for (uint32_t left = table->line_count; left > 0; left--, line = next_line(table, line)) {
		unsigned index = index_in(line, stored_form(key));

		if (index < LEVEL_LINE_KEYS)
			return (struct place){line, index};
		if (line->passed == 0)
			break;
	}
	return (struct place){0};
}

bool level_table_get(const struct level_table *table, uint64_t key, uint32_t *level)
{
	struct place place = find(table, key);

	if (!place.line)
		return false;
	*level = place.line->levels[place.index];
	/* The place may have gone to another key meanwhile. */
	return place.line->keys[place.index] == stored_form(key);
}

bool level_table_set(struct level_table *table, uint64_t key, uint32_t level)
{
	struct place place = find(table, key);

	if (!place.line) {
		if (table->count == table->capacity)
			return false;
		for (place.line = home_line(table, key);
		     (place.index = index_in(place.line, 0)) == LEVEL_LINE_KEYS;
		     place.line = next_line(table, place.line))
			place.line->passed++;
		table->count++;
	}
	place.line->levels[place.index] = level;
	place.line->keys[place.index] = stored_form(key);
	return true;
}

void level_table_remove(struct level_table *table, uint64_t key)
{
	struct place place = find(table, key);

	if (!place.line)
		return;
	place.line->keys[place.index] = 0;
	for (struct level_line *line = home_line(table, key); line != place.line;
	     line = next_line(table, line))
		line->passed--;
	table->count--;
}
