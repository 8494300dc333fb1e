#include "admit/key_set.h"

#include <immintrin.h>
#include <string.h>

#include "common/memory.h"

_Static_assert(sizeof(struct key_line) == CACHE_LINE_BYTES, "a lookup reads one cache line");

bool key_set_init(struct key_set *set, uint32_t capacity)
{
	/* 4.75 keys a line: 13.5 bytes each, and few lines overflow even at capacity. */
	uint32_t line_count = (uint32_t)((uint64_t)capacity * 4 / 19 + 1);

	*set = (struct key_set){.lines = table_allocate(line_count, sizeof(struct key_line)),
				.line_count = line_count,
				.capacity = capacity};
	return set->lines != NULL;
}

void key_set_release(struct key_set *set)
{
	table_free(set->lines);
}

void key_set_clear(struct key_set *set)
{
	if (set->count > 0)
		memset(set->lines, 0, set->line_count * sizeof(struct key_line));
	set->count = 0;
}

static uint64_t stored_form(uint64_t key)
{
	return key | 1;
}

static struct key_line *home_line(const struct key_set *set, uint64_t key)
{
	return &set->lines[hash_reduce(key, set->line_count)];
}

static struct key_line *next_line(const struct key_set *set, struct key_line *line)
{
	return line + 1 == set->lines + set->line_count ? set->lines : line + 1;
}

/*
 * Compares every word, two at a time: which one holds a key is a branch that no CPU can predict.
 * On x86 an aligned vector load tears no word, though ThreadSanitizer cannot know that. `passed`
 * is compared too, and is a small number that a fingerprint never is.
 */
__attribute__((no_sanitize("thread"))) static inline bool line_holds(const struct key_line *line,
								     uint64_t stored)
{
	const volatile __m128i *pairs = (const volatile __m128i *)line;
	__m128i wanted = _mm_set1_epi64x((long long)stored);

	return _mm_movemask_epi8(
		_mm_cmpeq_epi64(pairs[0], wanted) | _mm_cmpeq_epi64(pairs[1], wanted) |
		_mm_cmpeq_epi64(pairs[2], wanted) | _mm_cmpeq_epi64(pairs[3], wanted));
}

static bool line_replace(struct key_line *line, uint64_t old, uint64_t new)
{
	for (unsigned i = 0; i < KEY_SET_LINE_KEYS; i++) {
		if (line->keys[i] == old) {
			atomic_store_explicit(&line->keys[i], new, memory_order_release);
			return true;
		}
	}
	return false;
}

OUT_OF_LINE static bool later_line_holds(const struct key_set *set, struct key_line *line,
					 uint64_t stored)
{
	/* In a tiny set, every line may have been passed. */
	for (uint32_t left = set->line_count; left > 1 && line->passed > 0; left--) {
		line = next_line(set, line);
		if (line_holds(line, stored))
			return true;
	}
	return false;
}

bool key_set_contains(const struct key_set *set, uint64_t key)
{
	struct key_line *line = home_line(set, key);
	bool is_at_home = line_holds(line, stored_form(key));

	if (LIKELY(line->passed == 0))
		return is_at_home;
	return is_at_home || later_line_holds(set, line, stored_form(key));
}

enum set_addition key_set_add(struct key_set *set, uint64_t key)
{
	if (key_set_contains(set, key))
		return SET_ALREADY_THERE;
	if (set->count == set->capacity)
		return SET_FULL;

	struct key_line *line = home_line(set, key);
	for (; !line_replace(line, 0, stored_form(key)); line = next_line(set, line))
		line->passed++;
	set->count++;
	return SET_ADDED;
}

bool key_set_remove(struct key_set *set, uint64_t key)
{
	if (!key_set_contains(set, key))
		return false;

	struct key_line *line = home_line(set, key);
	for (; !line_replace(line, stored_form(key), 0); line = next_line(set, line))
		line->passed--;
	set->count--;
	return true;
}
