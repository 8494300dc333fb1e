/* The cache's memory, alone and among threads. */
#include <pthread.h>
#include <sched.h>

#include "harness/dice.h"
#include "proxy/pages.h"
#include "unit/unit.h"

#define THREADS 4
#define KEYS 40
#define ROUNDS 4000

struct worker {
	pthread_t thread;
	struct pages *pages;
	struct dice dice;
	uint64_t life_ns;
	size_t most_bytes;
	unsigned fetches, reads, faults;
};

static char byte_of(uint64_t key, size_t offset)
{
	return (char)(key * 31 + offset % 251);
}

static size_t length_of(uint64_t key, size_t most_bytes)
{
	return 1 + key % most_bytes;
}

static bool fill(struct pages *pages, struct page *page, uint64_t key, size_t length,
		 struct dice *dice)
{
	char piece[9000];

	while (page->bytes < length) {
		size_t count = dice_roll(dice) % sizeof(piece);

		count = MIN(count, length - page->bytes);
		for (size_t i = 0; i < count; i++)
			piece[i] = byte_of(key, page->bytes + i);
		if (!pages_append(pages, page, (struct span){piece, count}))
			return false;
	}
	return true;
}

static bool is_intact(const struct pages *pages, const struct page *page, uint64_t key,
		      size_t length)
{
	struct page_cursor cursor = {0};

	for (struct span piece; (piece = pages_read(pages, page, &cursor)).length > 0;)
		for (size_t i = 0; i < piece.length; i++)
			if (piece.data[i] != byte_of(key, cursor.offset++))
				return false;
	return cursor.offset == length;
}

static void use_page(struct worker *worker, uint64_t key, uint64_t now_ns)
{
	struct page_wish wish = {key, now_ns, worker->life_ns, .may_claim = true};
	size_t length = length_of(key, worker->most_bytes);
	struct page *page = NULL;

	if (pages_seek(worker->pages, &wish, &page, NULL) == PAGE_IS_CLAIMED) {
		bool fits = fill(worker->pages, page, key, length, &worker->dice);

		pages_settle(worker->pages, page, fits ? PAGE_STORED : PAGE_FAILED, key, now_ns);
		worker->fetches++;
	}
	if (!page)
		return;
	while (page->state == PAGE_FETCHING)
		sched_yield();
	if (page->state == PAGE_STORED) {
		worker->faults += !is_intact(worker->pages, page, key, length);
		worker->reads++;
	}
	pages_release(worker->pages, page);
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (unsigned round = 0; round < ROUNDS; round++)
		use_page(worker, dice_roll(&(struct dice){dice_roll(&worker->dice) % KEYS}), round);
	return NULL;
}

static struct worker run_threads(struct pages *pages, uint64_t life_ns, size_t most_bytes)
{
	struct worker workers[THREADS], total = {0};

	for (unsigned i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){
			.pages = pages, .dice = {i}, .life_ns = life_ns, .most_bytes = most_bytes};
		assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
	}
	for (unsigned i = 0; i < THREADS; i++) {
		pthread_join(workers[i].thread, NULL);
		total.fetches += workers[i].fetches;
		total.reads += workers[i].reads;
		total.faults += workers[i].faults;
	}
	return total;
}

/* Four of the largest pages fit at once, which they would not if a block had been lost. */
static void assert_all_memory_can_be_had(struct pages *pages)
{
	struct page *held[4];
	struct dice dice = {1};

	for (size_t i = 0; i < ARRAY_LENGTH(held); i++) {
		held[i] = pages_take(pages);
		assert_true(fill(pages, held[i], i, pages_most_bytes(pages), &dice));
		assert_false(pages_append(pages, held[i], SPAN("x")));
	}

	struct page *extra = pages_take(pages);
	assert_false(fill(pages, extra, 0, 20000, &dice));
	pages_release(pages, extra);
	for (size_t i = 0; i < ARRAY_LENGTH(held); i++) {
		assert_true(is_intact(pages, held[i], i, pages_most_bytes(pages)));
		pages_release(pages, held[i]);
	}
}

static void threads_fetch_each_page_once(void **state)
{
	struct pages *pages = pages_create(1);
	struct worker total = run_threads(pages, NS_PER_S, 5000);

	(void)state;
	assert_int_equal(total.fetches, KEYS);
	assert_int_equal(total.reads, THREADS * ROUNDS);
	assert_int_equal(total.faults, 0);
	pages_destroy(pages);
}

static void pages_stay_intact_while_others_expire_and_give_way(void **state)
{
	struct pages *pages = pages_create(1);

	(void)state;
	for (unsigned i = 0; i < 200; i++)
		pages_note_variants(pages, dice_roll(&(struct dice){KEYS + i}),
				    &(struct http_vary){0});

	struct worker total = run_threads(pages, 100, 60000);
	assert_true(total.fetches > 10 * KEYS);
	assert_int_equal(total.reads, THREADS * ROUNDS);
	assert_int_equal(total.faults, 0);
	assert_all_memory_can_be_had(pages);
	pages_destroy(pages);
}

static void with_every_page_held_there_is_no_room_until_one_is_released(void **state)
{
	struct pages *pages = pages_create(1);
	struct page_wish wish = {.key = 1, .may_claim = true};
	struct page *page, *last = NULL;

	(void)state;
	while ((page = pages_take(pages)))
		last = page;
	assert_int_equal(pages_seek(pages, &wish, &page, NULL), PAGE_HAS_NO_ROOM);
	pages_release(pages, last);
	assert_int_equal(pages_seek(pages, &wish, &page, NULL), PAGE_IS_CLAIMED);
	pages_destroy(pages);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(threads_fetch_each_page_once),
		cmocka_unit_test(pages_stay_intact_while_others_expire_and_give_way),
		cmocka_unit_test(with_every_page_held_there_is_no_room_until_one_is_released),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
