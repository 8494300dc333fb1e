/* What docs/fleet.md says of `scope: fleet`, under several seeds. */
#include <stdio.h>
#include <stdlib.h>

#include "fleet/world.h"
#include "unit/unit.h"

#define LIMIT(terms) "limits: [{per: item, scope: fleet, " terms "}]"
#define STOCK(window) "stock: {factor: 1, scope: fleet, window: " window "}"

#define assert_near(value, expected, percent)                        \
	assert_in_range(value, (expected) * (100 - (percent)) / 100, \
			(expected) * (100 + (percent)) / 100)

static uint64_t seed;

static void assert_within_the_bound(unsigned rate_per_s, unsigned burst, unsigned boxes)
{
	assert_in_range((unsigned)world_worst_excess(rate_per_s), 0,
			burst + rate_per_s / 2 + boxes);
}

static void cut_off_all(bool is_cut_off)
{
	for (unsigned i = 0; i < WORLD_BOXES; i++)
		world.boxes[i].is_cut_off = is_cut_off;
}

static void uneven_load_gets_the_limit_and_most_where_demand_is(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 1000/s"), 3);
	DEMAND(8000, 1500, 500);
	assert_near(world_run(5000), 6000, 2);
	assert_near(world_run(5000), 5000, 1);
	assert_in_range(world.boxes[0].admitted, 3000, 4000);
	assert_in_range(world.boxes[2].admitted, 250, 750);

	DEMAND(0, 0, 3000);
	assert_near(world_run(2000), 2000, 5);
	assert_within_the_bound(1000, 1000, 3);
}

static void any_rate_burst_and_spread_is_within_five_percent_and_the_bound(void **state)
{
	(void)state;
	struct dice dice = {seed};
	unsigned rate = DICE_PICK(&dice, ((unsigned[]){10, 50, 300, 4000}));
	unsigned burst = DICE_PICK(&dice, ((unsigned[]){1, 5, rate, 3 * rate}));
	unsigned boxes = (unsigned)dice_between(&dice, 1, 5);
	char rule[128];

	snprintf(rule, sizeof(rule), LIMIT("rate: %u/s, burst: %u"), rate, burst);
	world_begin(seed, rule, boxes);
	for (unsigned turn = 0; turn < 5; turn++) {
		for (unsigned i = 0; i < boxes; i++)
			world.boxes[i].demand_per_s =
				DICE_PICK(&dice, ((unsigned[]){0, rate / 10, rate, 4 * rate}));
		world.boxes[dice_roll(&dice) % boxes].demand_per_s = 5 * rate;
		world_run(3000);
	}
	assert_near(world.admitted_by[world.now_ms], burst + 15 * rate, 5);
	assert_within_the_bound(rate, burst, boxes);
}

static void twelve_boxes_share_a_limit(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 500/s"), 12);
	DEMAND(3000, 200, 200, 50, 50, 10, 10, 1);
	assert_near(world_run(5000), 3000, 5);
	assert_within_the_bound(500, 500, 12);
}

static void load_under_the_limit_is_not_refused_however_it_is_spread(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 1250/s"), 3);
	DEMAND(1000);
	assert_int_equal(world_run(5000), 5000);
	DEMAND(0, 1000);
	assert_near(world_run(5000), 5000, 1);
}

static void a_burst_is_given_once_wherever_and_whenever_it_is_asked_for(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 1/h, burst: 101"), 3);
	DEMAND(20);
	world_run(2000);
	DEMAND(0);
	world_run(5000);
	DEMAND(0, 200);
	world_run(4000);
	DEMAND(0);
	world_run(5000);
	DEMAND(50, 50, 50);
	world_run(3000);
	assert_int_equal(world.admitted_by[world.now_ms], 101);
}

static void a_slow_limit_reaches_the_box_that_has_the_demand(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 1/2s"), 3);
	DEMAND(0, 0, 10);
	assert_in_range(world_run(40000), 19, 21);
}

static void without_redis_each_has_its_share_and_then_the_whole_again(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 900/s"), 3);
	DEMAND(5000, 1000, 0);
	world_run(2000);
	cut_off_all(true);
	world_run(10000);
	assert_near(world.boxes[0].admitted, 3000, 3);
	assert_near(world.boxes[1].admitted, 3000, 3);

	world_empty_redis();
	world.boxes[0].is_cut_off = false;
	assert_near(world_run(1000), 600, 5);
	cut_off_all(false);
	world_run(1000);
	assert_near(world_run(4000), 3600, 2);
	assert_within_the_bound(900, 900, 3);
}

static void a_box_that_alone_lacks_redis_adds_its_share_and_no_more(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 900/s"), 3);
	DEMAND(2000, 2000, 2000);
	world.boxes[2].is_cut_off = true;
	world_run(3000);
	assert_near(world_run(5000), 5 * (900 + 300), 2);
}

static void boxes_die_restart_and_join(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 900/s"), 3);
	DEMAND(3000, 1000, 1000, 2000);
	world_run(2000);
	world_kill_box(0);
	assert_in_range(world_run(2100), 2 * 600 - 50, 2 * 900);
	assert_near(world_run(2000), 1800, 3);
	assert_within_the_bound(900, 900, 3);

	world_start_box(0);
	assert_in_range(world_run(2000), 1700, 1800 + 300 + 50);
	world_start_box(1);
	assert_in_range(world_run(2000), 1700, 1800 + 300 + 50);
	world_start_box(3);
	assert_in_range(world_run(2000), 1700, 1800 + 225 + 50);
	assert_near(world_run(2000), 1800, 3);
	assert_int_equal(world.boxes[0].lessee.boxes, 4);
}

static void a_slow_redis_whose_clock_jumps_gives_the_limit(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 600/s"), 3);
	DEMAND(3000, 500, 100);
	world.most_delay_ms = 30;
	assert_near(world_run(6000), 7 * 600, 3);
	world.redis_clock_ms -= 3600000;
	assert_near(world_run(6000), 6 * 600, 3);
	world.redis_clock_ms += 7200000;
	assert_near(world_run(6000), 6 * 600, 3);
	assert_within_the_bound(600, 600, 3);
}

/* Redis cannot know that it was lost, and takes what it gave for spent. That may be a burst. */
static void a_lost_answer_costs_its_lease_and_gives_no_extra(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 600/s"), 3);
	DEMAND(3000, 500, 100);
	world.most_delay_ms = 30;
	world.lost_answers_percent = 1;
	assert_in_range(world_run(2000), 2 * 600, 3 * 600);
	assert_near(world_run(10000), 10 * 600, 5);
	assert_within_the_bound(600, 600, 3);
}

/* Returns how many were admitted between the replica's last news and the master's end. */
static unsigned fail_over_to_a_lagging_replica(void)
{
	redis_replicate(world.redis);

	unsigned forgotten = world_run((int64_t)dice_between(&world.dice, 0, 1000));
	cut_off_all(true);
	world_run(DICE_PICK(&world.dice, ((int64_t[]){0, 300, 1500, 5000})));
	redis_fail_over(world.redis);
	cut_off_all(false);
	return forgotten;
}

static void a_limit_goes_on_through_failovers(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 600/s"), 3);
	DEMAND(3000, 500, 100);
	world_run(2000);

	unsigned forgotten = 0;
	for (unsigned i = 0; i < 3; i++) {
		forgotten += fail_over_to_a_lagging_replica();
		world_run(1000);
		assert_near(world_run(3000), 3 * 600, 5);
	}
	assert_within_the_bound(600, 600 + forgotten, 3);
}

static void a_failover_gives_again_no_more_of_a_window_than_the_replica_missed(void **state)
{
	(void)state;
	world_begin(seed, STOCK("1min"), 3);
	world.quota = 600;
	DEMAND(150, 30, 10);
	world_run(1000);

	/* The margin is a round's spending, which may be reported to both masters or to neither. */
	unsigned forgotten = fail_over_to_a_lagging_replica() + 15;
	DEMAND(3000, 500, 100);
	world_run(3000);
	assert_in_range(world.admitted_by[world.now_ms], 600 - 15, 600 + forgotten);
}

static void a_redis_slower_than_a_lease_counts_as_none(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 600/s"), 3);
	DEMAND(3000, 500, 500);
	world_run(2000);
	world.most_delay_ms = 400;
	world.lost_answers_percent = 30;
	assert_near(world_run(20000), 20 * 600, 5);
}

static void invented_items_do_not_keep_a_hot_one_from_its_lease(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 300/s"), 3);
	world.junk_per_s = 20000;
	DEMAND(2000);
	assert_near(world_run(3000), 4 * 300, 5);
	assert_int_equal(world.boxes[0].lessee.pots, 1);
}

static void items_beyond_the_pots_keep_to_even_shares(void **state)
{
	(void)state;
	world_begin(seed, LIMIT("rate: 30/s"), 3);
	world.items = 2 * FLEET_MAX_POTS;
	DEMAND(20000);
	world_run(2000);
	assert_near(world_run(2000), 2 * FLEET_MAX_POTS * (30 + 10), 5);
	assert_int_equal(world.boxes[1].lessee.pots, FLEET_MAX_POTS);
	DEMAND(0);
	world_run(2500);
	assert_int_equal(world.boxes[1].lessee.pots, 0);
}

static void a_window_admits_its_quota_once_across_the_fleet(void **state)
{
	(void)state;
	world_begin(seed, STOCK("1min"), 3);
	world.quota = 301;
	DEMAND(100);
	world_run(1000);
	DEMAND(0);
	world_run(4000);
	DEMAND(0, 2000, 50);
	world_run(4000);
	world_start_box(1);
	DEMAND(100);
	world_run(3000);
	assert_int_equal(world.admitted_by[world.now_ms], 301);
}

static void windows_follow_each_other_under_uneven_load(void **state)
{
	(void)state;
	world_begin(seed, STOCK("1s"), 3);
	world.quota = 300;
	DEMAND(2000, 200, 20);
	assert_in_range(world_run(19900), 20 * 300 * 97 / 100, 20 * 300);

	cut_off_all(true);
	world_run(1000);
	DEMAND(2000, 2000, 0);
	assert_near(world_run(20000), 20 * 200, 5);
}

static int end_world(void **state)
{
	(void)state;
	world_end();
	return 0;
}

#define STORY(name) cmocka_unit_test_teardown(name, end_world)

int main(int argc, char **argv)
{
	const struct CMUnitTest stories[] = {
		STORY(uneven_load_gets_the_limit_and_most_where_demand_is),
		STORY(any_rate_burst_and_spread_is_within_five_percent_and_the_bound),
		STORY(twelve_boxes_share_a_limit),
		STORY(load_under_the_limit_is_not_refused_however_it_is_spread),
		STORY(a_burst_is_given_once_wherever_and_whenever_it_is_asked_for),
		STORY(a_slow_limit_reaches_the_box_that_has_the_demand),
		STORY(without_redis_each_has_its_share_and_then_the_whole_again),
		STORY(a_box_that_alone_lacks_redis_adds_its_share_and_no_more),
		STORY(boxes_die_restart_and_join),
		STORY(a_slow_redis_whose_clock_jumps_gives_the_limit),
		STORY(a_lost_answer_costs_its_lease_and_gives_no_extra),
		STORY(a_limit_goes_on_through_failovers),
		STORY(a_failover_gives_again_no_more_of_a_window_than_the_replica_missed),
		STORY(a_redis_slower_than_a_lease_counts_as_none),
		STORY(invented_items_do_not_keep_a_hot_one_from_its_lease),
		STORY(items_beyond_the_pots_keep_to_even_shares),
		STORY(a_window_admits_its_quota_once_across_the_fleet),
		STORY(windows_follow_each_other_under_uneven_load),
	};
	const char *is_long = getenv("RUSHGATE_LONG");
	uint64_t first = argc > 1 ? strtoull(argv[1], NULL, 10) : 1;
	uint64_t count = argc > 1 ? 1 : is_long && *is_long == '1' ? 50 : 2;
	int failures = 0;

	for (seed = first; seed < first + count; seed++) {
		print_message("seed %llu\n", (unsigned long long)seed);
		failures += cmocka_run_group_tests(stories, NULL, NULL);
	}
	return failures > 0;
}
