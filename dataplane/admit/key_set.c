#include "admit/key_set.h"

#include <immintrin.h>
#include <string.h>
#include <sys/mman.h>

#include "common/memory.h"

_Static_assert(sizeof(struct key_line) == CACHE_LINE_BYTES, "a lookup reads one cache line");

/* 4.75 keys a line: 13.5 bytes each, and few lines overflow even at capacity. */
static struct key_set sized_for(uint32_t capacity)
{
	return (struct key_set){.line_count = (uint32_t)((uint64_t)capacity * 4 / 19 + 1),
				.capacity = capacity};
}

static size_t bytes_of(const struct key_set *set)
{
	return set->line_count * sizeof(struct key_line);
}

bool key_set_init(struct key_set *set, uint32_t capacity)
{
	*set = sized_for(capacity);
	set->lines = table_allocate(set->line_count, sizeof(struct key_line));
	return set->lines != NULL;
}

bool key_set_reserve(struct key_set *set, uint32_t capacity)
{
	*set = sized_for(capacity);

	void *lines = mmap(NULL, bytes_of(set), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);
	if (lines == MAP_FAILED)
		return false;
	madvise(lines, bytes_of(set), MADV_HUGEPAGE);
	set->lines = lines;
	set->is_mapped = set->is_untouched = true;
	return true;
}

void key_set_release(struct key_set *set)
{
	if (set->is_mapped)
		munmap(set->lines, bytes_of(set));
	else
		table_free(set->lines);
}

void key_set_clear(struct key_set *set)
{
	if (set->count > 0)
		memset(set->lines, 0, bytes_of(set));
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
	/* All at once, so that no reader ever waits for a page. */
	if (set->is_untouched)
		memset(set->lines, 0, bytes_of(set));
	set->is_untouched = false;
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
