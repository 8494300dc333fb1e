/* `lottery`. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture.h"

#define LOTTERY(rules) "user: cookie:uid, routes: [{path: '/{item}', lottery: " rules "}]"
#define HALF "{admit: 50%}"
#define DAILY ", open: {zone: UTC, times: '00:00-00:30'}"

static bool wins(const char *line, int user)
{
	char name[16];

	snprintf(name, sizeof(name), "%d", user);
	return ADMITTED_OF(1, line, .user = name);
}

/* A bit for each of 64 users. */
static uint64_t winners(const char *line)
{
	uint64_t bits = 0;

	for (int user = 0; user < 64; user++)
		bits |= (uint64_t)wins(line, user) << user;
	return bits;
}

static void assert_unrelated(uint64_t some, uint64_t others)
{
	assert_in_range(__builtin_popcountll(some ^ others), 16, 48);
}

static void it_admits_its_share_of_users(void **state)
{
	unsigned admitted = 0;

	(void)state;
	open_sale(LOTTERY("{admit: 12.5%}"));
	for (int user = 0; user < 40000; user++)
		admitted += wins("GET /1", user);
	assert_in_range(admitted, 4750, 5250);
	reload_sale(LOTTERY("{admit: 100%}"));
	assert_int_equal(winners("GET /1"), UINT64_MAX);
}

static void no_retry_reload_address_or_box_changes_a_draw(void **state)
{
	(void)state;
	open_sale(LOTTERY(HALF ", item_format: integer"));

	uint64_t first = winners("GET /1");
	int loser = __builtin_ctzll(~first);
	wait_ms(86400000);
	assert_int_equal(winners("GET /%301?try=2"), first);
	for (int i = 0; i < 20; i++) {
		char from[32];

		snprintf(from, sizeof(from), "198.19.0.%d", i);
		assert_verdict("unlucky", "GET /1", .user = text_of("%d", loser), .from = from);
	}
	reload_sale(LOTTERY(HALF ", name: renamed"));
	assert_int_equal(winners("GET /1"), first);
	restart_sale(LOTTERY(HALF));
	assert_int_equal(winners("GET /1"), first);
	reload_sale(LOTTERY("{admit: 75%}"));
	assert_int_equal(winners("GET /1") & first, first);
}

static void each_item_opening_and_secret_has_a_draw_of_its_own(void **state)
{
	(void)state;
	open_sale(LOTTERY(HALF DAILY));
	set_unix_time(600);

	uint64_t first = winners("GET /1");
	assert_verdict("unlucky 85800", "GET /1", .user = text_of("%d", __builtin_ctzll(~first)));
	assert_unrelated(winners("GET /2"), first);
	set_unix_time(SECONDS_PER_DAY);
	assert_unrelated(winners("GET /1"), first);
	set_unix_time(1799);
	assert_int_equal(winners("GET /1"), first);
	sale.secrets = SPAN("a secret of another shop");
	reload_sale(LOTTERY(HALF DAILY));
	assert_unrelated(winners("GET /1"), first);
}

static void no_step_of_a_rotation_changes_a_draw(void **state)
{
	static const char *const steps[] = {SECRET "\nthe secret that is new\n" SECRET,
					    "the secret that is new\n" SECRET};

	(void)state;
	open_sale(LOTTERY(HALF));

	uint64_t first = winners("GET /1");
	for (size_t i = 0; i < ARRAY_LENGTH(steps); i++) {
		sale.secrets = span_of(steps[i]);
		restart_sale(LOTTERY(HALF));
		assert_int_equal(winners("GET /1"), first);
	}

	char rules[256];
	int kept = memfd_create("lottery", MFD_CLOEXEC);
	assert_int_equal(write(kept, SECRET, strlen(SECRET)), strlen(SECRET));
	snprintf(rules, sizeof(rules), LOTTERY("{admit: 50%%, secret_file: /proc/self/fd/%d}"),
		 kept);
	sale.secrets = SPAN("the secret that is new");
	reload_sale(rules);
	assert_int_equal(winners("GET /1"), first);
	close(kept);
}

static void a_window_brings_a_new_draw_while_the_route_is_open(void **state)
{
	(void)state;
	open_sale(LOTTERY("{admit: 50%, window: 10s}, open: {from: 1971-01-01T00:00:03Z, until: "
			  "1971-01-01T00:00:23Z}"));
	set_unix_time(365L * SECONDS_PER_DAY + 3);

	uint64_t first = winners("GET /1");
	wait_ms(7500);
	assert_int_equal(winners("GET /1"), first);
	assert_verdict("unlucky 3", "GET /1", .user = text_of("%d", __builtin_ctzll(~first)));
	assert_int_equal(rule_on(&sale.lcore,
				 (struct question){.line = "GET /1",
						   .user = text_of("%d", __builtin_ctzll(~first))})
				 .reply,
			 REPLY_UNLUCKY_FOR_NOW);
	wait_ms(2500);

	uint64_t last = winners("GET /1");
	assert_unrelated(last, first);
	assert_verdict("unlucky", "GET /1", .user = text_of("%d", __builtin_ctzll(~last)));
}

static void without_a_user_an_address_or_a_64_draws(void **state)
{
	uint64_t first = 0, second = 0;

	(void)state;
	open_sale(LOTTERY(HALF));
	for (int i = 0; i < 64; i++) {
		first |= (uint64_t)ADMITTED_OF(1, "GET /1", .from = text_of("2001:db8:%d::1", i))
			 << i;
		second |= (uint64_t)ADMITTED_OF(1, "GET /1", .from = text_of("2001:db8:%d::2", i))
			  << i;
	}
	assert_int_equal(first, second);
	assert_unrelated(first, 0);
}

static void it_comes_after_a_client_s_limits_and_before_shared_ones(void **state)
{
	char winner[16], loser[16];

	(void)state;
	open_sale(LOTTERY(HALF));
	snprintf(winner, sizeof(winner), "%d", __builtin_ctzll(winners("GET /1")));
	snprintf(loser, sizeof(loser), "%d", __builtin_ctzll(~winners("GET /1")));
	reload_sale(LOTTERY(HALF ", limits: [{per: ip, rate: 1/min}, {per: item, rate: 1/min}]"));
	assert_verdict("unlucky", "GET /1", .user = loser);
	assert_verdict("admitted", "GET /1", .user = winner);
	assert_verdict("rate_limited 60", "GET /1", .user = loser);
	assert_verdict("unlucky", "GET /1", .user = loser, .from = "198.19.0.1");
	assert_verdict("rate_limited 60", "GET /1", .user = winner, .from = "198.19.0.1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SALE_TEST(it_admits_its_share_of_users),
		SALE_TEST(no_retry_reload_address_or_box_changes_a_draw),
		SALE_TEST(each_item_opening_and_secret_has_a_draw_of_its_own),
		SALE_TEST(no_step_of_a_rotation_changes_a_draw),
		SALE_TEST(a_window_brings_a_new_draw_while_the_route_is_open),
		SALE_TEST(without_a_user_an_address_or_a_64_draws),
		SALE_TEST(it_comes_after_a_client_s_limits_and_before_shared_ones),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
