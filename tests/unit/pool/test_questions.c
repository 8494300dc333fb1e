/* What a pool tells the judge: priorities, shedding and hot items. */
#include "pool/hot.h"
#include "unit/pool/fixture.h"

#define ONE "servers: [" A "]"
#define RANKED "{name: low, path: /l, priority: low}, {path: /n}, {path: /h, priority: high}"
#define BUY(keys) "{path: '/buy/{item}', item_format: integer, hot: {pool: hot, " keys "}}"

enum {
	LOW,
	NORMAL,
	HIGH
};

static enum pool_answer ask_for(uint16_t route, uint64_t item)
{
	struct address client = address_from_ipv4(1);

	return pools_ask(fixture.pools,
			 &(struct pool_question){.route = route, .item = item, .client = &client},
			 fixture.now_ns);
}

static enum pool_answer ask(uint16_t route)
{
	return ask_for(route, 0);
}

static unsigned fill_with(uint16_t route)
{
	unsigned taken = 0;

	while (ask(route) == POOL_TAKES && places_take(fixture.pools, SHOP))
		taken++;
	return taken;
}

static void note_pace(bool is_late, unsigned times)
{
	while (times--)
		servers_note_pace(fixture.pools, SHOP, is_late, fixture.now_ns);
}

static bool is_busy(void)
{
	return pools_is_busy(fixture.pools, SHOP, fixture.now_ns);
}

static void the_lowest_priority_goes_first_as_a_pool_fills(void **state)
{
	(void)state;
	start(ONE ", max_in_flight: 8, queue: 1", RANKED);
	assert_int_equal(fill_with(LOW), 4);
	assert_false(is_busy());
	assert_int_equal(fill_with(NORMAL), 2);
	assert_true(is_busy());
	assert_int_equal(fill_with(HIGH), 2);
	assert_int_equal(ask(NORMAL), POOL_SHEDS_AS_FILLING);
	assert_int_equal(ask(HIGH), POOL_QUEUES);
	assert_true(places_join_queue(fixture.pools, SHOP, 0));
	assert_int_equal(ask(HIGH), POOL_IS_FULL);
}

static void no_place_is_kept_for_a_priority_that_no_route_has(void **state)
{
	(void)state;
	start(ONE ", max_in_flight: 8",
	      "{path: /l, priority: low}, {path: /h, priority: high, pool: hot}");
	assert_int_equal(fill_with(0), 6);
	assert_int_equal(fill_with(2), 2);
	assert_int_equal(ask(2), POOL_QUEUES);
}

static void the_lowest_priority_goes_first_as_a_pool_slows(void **state)
{
	(void)state;
	start(ONE, RANKED);
	note_pace(true, 4);
	assert_int_equal(ask(LOW), POOL_TAKES);
	assert_false(is_busy());
	note_pace(true, 1);
	assert_int_equal(ask(LOW), POOL_SHEDS_AS_SLOW);
	assert_int_equal(ask(NORMAL), POOL_TAKES);
	assert_true(is_busy());
	note_pace(true, 5);
	assert_int_equal(ask(NORMAL), POOL_SHEDS_AS_SLOW);
	assert_int_equal(ask(HIGH), POOL_TAKES);
	note_pace(false, 6);
	assert_int_equal(ask(LOW), POOL_TAKES);
}

static void a_slow_pool_that_gets_no_requests_is_tried_again(void **state)
{
	(void)state;
	start(ONE, RANKED);
	note_pace(true, 10);
	fixture.now_ns += 3 * NS_PER_S;
	assert_int_equal(ask(LOW), POOL_TAKES);
	note_pace(true, 1);
	assert_int_equal(ask(LOW), POOL_SHEDS_AS_SLOW);
}

static void shed_low(uint8_t percent, uint64_t duration_ms)
{
	struct pool_orders orders = {
		.shed_count = 1,
		.shed = {{route_identity(SPAN("shop"), SPAN("low")), duration_ms, percent}}};

	pools_obey(fixture.pools, &orders, fixture.now_ns);
}

static void a_share_is_shed_and_a_request_that_is_asked_about_twice_has_one_fate(void **state)
{
	unsigned shed = 0;

	(void)state;
	start(ONE, RANKED);
	shed_low(30, 0);
	for (unsigned i = 0; i < 10000; i++, fixture.now_ns += 1000) {
		enum pool_answer at_the_door = ask(LOW);

		assert_int_equal(ask(LOW), at_the_door);
		assert_int_equal(ask(NORMAL), POOL_TAKES);
		shed += at_the_door == POOL_SHEDS_BY_ORDER;
	}
	assert_in_range(shed, 2850, 3150);
}

static void shedding_follows_its_route_through_a_reload_and_ends_on_time(void **state)
{
	(void)state;
	start(ONE, RANKED);
	shed_low(100, 10000);
	fixture.now_ns += 9999 * NS_PER_MS;
	reload(ONE, "{path: /new}, " RANKED);
	assert_int_equal(ask(0), POOL_TAKES);
	assert_int_equal(ask(1), POOL_SHEDS_BY_ORDER);
	fixture.now_ns += NS_PER_MS;
	assert_int_equal(ask(1), POOL_TAKES);
}

static void a_drained_server_is_drained_in_a_pool_that_it_joins_later(void **state)
{
	(void)state;
	start("servers: [" A "," B "]", "");
	drain(1 << 2); /* the hot pool's */
	reload("servers: ['198.18.0.99:80']", "");
	assert_int_equal(ask(0), POOL_HAS_NO_SERVER);
}

static uint16_t pool_of(uint64_t item)
{
	return pools_choose(fixture.pools, 0, item, fixture.now_ns);
}

static void count(uint64_t item, unsigned times)
{
	while (times--)
		pools_count_item(fixture.pools, 0, item, fixture.now_ns);
}

static void listed_items_are_hot(void **state)
{
	(void)state;
	start(ONE, BUY("items: [9, '042', 7]"));
	assert_int_equal(pool_of(pools_hash(SPAN("42"))), HOT);
	assert_int_equal(pool_of(pools_hash(SPAN("7"))), HOT);
	assert_int_equal(pool_of(pools_hash(SPAN("9"))), HOT);
	assert_int_equal(pool_of(pools_hash(SPAN("8"))), SHOP);
}

static void an_item_is_hot_above_the_rate_and_cools_afterwards(void **state)
{
	(void)state;
	start(ONE, BUY("rate: 100/s, for: 5s"));
	for (unsigned second = 0; second < 3; second++, fixture.now_ns += NS_PER_S)
		count(1, 100);
	assert_int_equal(pool_of(1), SHOP);
	count(1, 50);
	fixture.now_ns += 999 * NS_PER_MS;
	count(1, 51);
	reload(ONE, BUY("rate: 200/s"));
	fixture.now_ns += 4999 * NS_PER_MS;
	assert_int_equal(pool_of(1), HOT);
	assert_int_equal(pool_of(2), SHOP);
	fixture.now_ns += NS_PER_MS;
	assert_int_equal(pool_of(1), SHOP);
}

static void an_item_that_jams_its_pool_turns_hot_by_its_refusals(void **state)
{
	(void)state;
	start(ONE ", max_in_flight: 1, queue: 0", BUY("rate: 10/s"));
	fill_with(0);
	for (unsigned i = 0; i < 11; i++)
		assert_int_equal(ask_for(0, 1), POOL_IS_FULL);
	assert_int_equal(ask_for(0, 1), POOL_TAKES);
	assert_int_equal(ask_for(0, 2), POOL_IS_FULL);
}

static struct counters *counted(void)
{
	static struct counters total;

	pools_count(fixture.pools, fixture.now_ns, &total);
	return &total;
}

static void a_flood_of_other_items_neither_hides_a_hot_one_nor_makes_any(void **state)
{
	(void)state;
	start(ONE, BUY("rate: 100/s"));
	for (unsigned i = 0; i < 200000; i++) {
		count(2 + i, 1);
		count(1, i % 1000 == 0);
	}
	assert_int_equal(pool_of(1), HOT);
	assert_int_equal(counted()->gauges[GAUGE_HOT_ITEMS], 1);
}

static void a_full_table_keeps_its_hot_items_and_counts_the_rest(void **state)
{
	(void)state;
	start(ONE, BUY("rate: 1/s"));
	for (unsigned item = 1; item < 50000; item++)
		count(item, 4);
	assert_int_equal(pool_of(1), HOT);
	assert_int_equal(counted()->gauges[GAUGE_HOT_ITEMS], HOT_GROUPS * HOT_GROUP_ITEMS);
	assert_true(counted()->events[EVENT_HOT_ITEMS_MISSED] > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_lowest_priority_goes_first_as_a_pool_fills),
		TEST(no_place_is_kept_for_a_priority_that_no_route_has),
		TEST(the_lowest_priority_goes_first_as_a_pool_slows),
		TEST(a_slow_pool_that_gets_no_requests_is_tried_again),
		TEST(a_share_is_shed_and_a_request_that_is_asked_about_twice_has_one_fate),
		TEST(shedding_follows_its_route_through_a_reload_and_ends_on_time),
		TEST(a_drained_server_is_drained_in_a_pool_that_it_joins_later),
		TEST(listed_items_are_hot),
		TEST(an_item_is_hot_above_the_rate_and_cools_afterwards),
		TEST(an_item_that_jams_its_pool_turns_hot_by_its_refusals),
		TEST(a_flood_of_other_items_neither_hides_a_hot_one_nor_makes_any),
		TEST(a_full_table_keeps_its_hot_items_and_counts_the_rest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
