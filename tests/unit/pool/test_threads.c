/* What must hold while lcores race. */
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pool/internal.h"
#include "unit/pool/fixture.h"

#define THREADS 4
#define CAP 2
#define FOUR "servers: [" A "," B "," C "," D "]"

static atomic_uint inside, overruns, trials;
static pthread_barrier_t starting_line;

static void race(void *(*run)(void *lcore))
{
	static uint8_t lcores[THREADS] = {0, 1, 2, 3};
	pthread_t threads[THREADS];

	pthread_barrier_init(&starting_line, NULL, THREADS);
	for (unsigned i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, run, &lcores[i]), 0);
	for (unsigned i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	pthread_barrier_destroy(&starting_line);
}

static bool try_the_queue(uint8_t lcore, uint64_t now_ns)
{
	if (!places_join_queue(fixture.pools, SHOP, 0))
		return false;
	places_announce_first(fixture.pools, SHOP, lcore, now_ns);

	bool has_place = places_take_turn(fixture.pools, SHOP, lcore, THREADS);
	places_leave_queue(fixture.pools, SHOP);
	places_announce_first(fixture.pools, SHOP, lcore, 0);
	return has_place;
}

static void *take_places(void *lcore)
{
	pthread_barrier_wait(&starting_line);
	for (unsigned i = 1; i <= 100000; i++) {
		if (!places_take(fixture.pools, SHOP) && !try_the_queue(*(uint8_t *)lcore, i))
			continue;
		overruns += ++inside > CAP;
		if (i % 4096 == 0)
			sched_yield();
		inside--;
		places_give_back(fixture.pools, SHOP);
	}
	return NULL;
}

static void a_cap_is_never_passed_and_no_place_is_lost(void **state)
{
	unsigned left = 0;

	(void)state;
	start(FOUR ", max_in_flight: 2", "");
	race(take_places);
	assert_int_equal(overruns, 0);
	while (places_take(fixture.pools, SHOP))
		left++;
	assert_int_equal(left, CAP);
}

static void *fail_own_server(void *lcore)
{
	pthread_barrier_wait(&starting_line);
	note(*(uint8_t *)lcore, true, 100);
	return NULL;
}

static void *seek_trials(void *lcore)
{
	struct balancer balancer = {0};

	(void)lcore;
	pthread_barrier_wait(&starting_line);
	for (unsigned i = 0; i < 100; i++)
		trials += balance_choose(&balancer, fixture.pools,
					 &(struct balance_request){SHOP, INDEX_GONE, INDEX_GONE, 0},
					 fixture.now_ns)
				  .is_trial;
	return NULL;
}

static void half_a_pool_opens_at_most_and_each_server_gets_one_trial(void **state)
{
	(void)state;
	for (unsigned round = 0; round < 20; round++) {
		unsigned open = 0;

		start(FOUR, "");
		race(fail_own_server);
		for (uint16_t server = 0; server < 4; server++)
			open += strcmp(state_of(server), "up") != 0;
		assert_in_range(open, 1, 2);

		trials = 0;
		fixture.now_ns += 5 * NS_PER_S;
		race(seek_trials);
		assert_int_equal(trials, open);
	}
}

static void protect_shared_state(int protection)
{
	void *states[] = {fixture.pools->pools[SHOP].state, fixture.pools->servers[0].state};
	uintptr_t page_bytes = sysconf(_SC_PAGESIZE);

	for (size_t i = 0; i < ARRAY_LENGTH(states); i++) {
		size_t offset = (uintptr_t)states[i] % page_bytes;

		assert_int_equal(mprotect((char *)states[i] - offset,
					  offset + sizeof(struct server_state), protection),
				 0);
	}
}

/* A write, even of the same value, would take the cache line from every other lcore. */
static void a_plain_pool_that_is_well_is_only_read(void **state)
{
	unsigned served = 0;

	(void)state;
	start("servers: [" A "]", "");
	note(0, true, 1);
	note(0, false, 20);
	protect_shared_state(PROT_READ);
	for (unsigned i = 0; i < 100; i++, fixture.now_ns += NS_PER_S) {
		served += pools_ask(fixture.pools, &(struct pool_question){0}, fixture.now_ns) ==
				  POOL_TAKES &&
			  choose(0).server == 0;
		note(0, false, 1);
		servers_note_pace(fixture.pools, SHOP, false, fixture.now_ns);
	}
	protect_shared_state(PROT_READ | PROT_WRITE);
	assert_int_equal(served, 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_plain_pool_that_is_well_is_only_read),
		TEST(a_cap_is_never_passed_and_no_place_is_lost),
		TEST(half_a_pool_opens_at_most_and_each_server_gets_one_trial),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
