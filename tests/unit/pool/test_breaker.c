/* When a server's breaker opens, and how it closes. */
#include "unit/pool/fixture.h"

#define TWO "servers: [" A "," B "]"
#define FOUR "servers: [" A "," B "," C "," D "]"

#define assert_up(server) assert_string_equal(state_of(server), "up")
#define assert_open(server) assert_string_equal(state_of(server), "breaker_open")

/* Of four requests to a pool of two. */
static unsigned count_trials(void)
{
	unsigned trials = 0;

	for (unsigned i = 0; i < 4; i++) {
		struct balance_choice choice = choose(0);

		assert_int_equal(choice.server, choice.is_trial ? 0 : 1);
		trials += choice.is_trial;
	}
	return trials;
}

static void end_trial(enum trial_result result)
{
	servers_end_trial(fixture.pools, SHOP, 0, result, fixture.now_ns);
}

static void it_takes_twenty_requests(void **state)
{
	(void)state;
	start(TWO, "");
	note(0, true, 19);
	assert_up(0);
	note(0, false, 1);
	assert_open(0);
	assert_up(1);
}

static void it_takes_half_of_the_latest_however_good_the_past(void **state)
{
	(void)state;
	start(TWO, "");
	note(0, false, 10000);
	for (unsigned i = 0; i < 10; i++) {
		note(0, false, 11);
		note(0, true, 9);
	}
	assert_up(0);
	note(0, true, 1);
	assert_open(0);
}

static void failures_of_long_ago_are_forgotten(void **state)
{
	(void)state;
	start(TWO, "");
	note(0, true, 19);
	fixture.now_ns += 60 * NS_PER_S;
	note(0, true, 19);
	assert_up(0);
	note(0, true, 1);
	assert_open(0);
}

static void one_trial_comes_after_five_seconds_and_decides(void **state)
{
	(void)state;
	start(TWO, "");
	note(0, true, 20);
	fixture.now_ns += 5 * NS_PER_S - 1;
	assert_int_equal(count_trials(), 0);
	fixture.now_ns++;
	assert_int_equal(count_trials(), 1);
	note(0, false, 50); /* stragglers from before */
	assert_open(0);

	end_trial(TRIAL_FAILED);
	fixture.now_ns += 5 * NS_PER_S - 1;
	assert_int_equal(count_trials(), 0);
	fixture.now_ns++;
	assert_int_equal(count_trials(), 1);
	end_trial(TRIAL_ABANDONED);
	assert_int_equal(count_trials(), 1);
	end_trial(TRIAL_PASSED);
	note(0, true, 19);
	assert_up(0);
}

static void no_more_than_half_a_pool_opens(void **state)
{
	(void)state;
	start(FOUR, "");
	for (uint16_t server = 0; server < 4; server++)
		note(server, true, 40);
	assert_open(0);
	assert_open(1);
	assert_up(2);
	assert_up(3);
	end_trial(TRIAL_PASSED);
	note(3, true, 1);
	assert_open(3);

	start("servers: [" A "]", "");
	note(0, true, 40);
	assert_up(0);
}

static void the_last_server_left_serves_whatever_its_breaker_says(void **state)
{
	(void)state;
	start(TWO, "");
	drain(1 << 1);
	note(0, true, 40);
	assert_up(0);

	drain(0);
	note(0, true, 1);
	assert_open(0);
	drain(1 << 1);
	assert_int_equal(choose(0).server, 0);
}

static void a_whole_pool_opens_if_so_configured(void **state)
{
	struct pool_question question = {0};

	(void)state;
	start("servers: [" A
	      "], breaker: {max_open: 100%, requests: 4, failing: 75%, trial_after: 1s}",
	      "");
	note(0, false, 2);
	note(0, true, 2);
	assert_up(0);
	note(0, true, 1);
	assert_int_equal(pools_ask(fixture.pools, &question, fixture.now_ns), POOL_HAS_NO_SERVER);
	fixture.now_ns += NS_PER_S;
	assert_int_equal(pools_ask(fixture.pools, &question, fixture.now_ns), POOL_TAKES);
	assert_true(choose(0).is_trial);
	assert_int_equal(choose(0).server, INDEX_GONE);
}

static void it_follows_its_server_through_reloads_until_turned_off(void **state)
{
	(void)state;
	start(TWO, "");
	note(0, true, 10);
	reload("servers: [" C "," B "," A "]", "");
	note(2, true, 10);
	reload(TWO, "");
	assert_open(0);
	reload(TWO ", breaker: false", "");
	note(0, true, 40);
	assert_string_equal(state_of(0), "up");
	reload(TWO, "");
	assert_up(0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(it_takes_twenty_requests),
		TEST(it_takes_half_of_the_latest_however_good_the_past),
		TEST(failures_of_long_ago_are_forgotten),
		TEST(one_trial_comes_after_five_seconds_and_decides),
		TEST(no_more_than_half_a_pool_opens),
		TEST(the_last_server_left_serves_whatever_its_breaker_says),
		TEST(a_whole_pool_opens_if_so_configured),
		TEST(it_follows_its_server_through_reloads_until_turned_off),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
