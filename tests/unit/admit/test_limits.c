#include "admit/buckets.h"
#include "unit/admit/fixture.h"

#define ROUTE_WITH(limits) \
	"user: 'cookie:uid', routes: [{name: buy, path: '/buy/{item}', limits: [" limits "]}]"

static uint64_t limits_skipped(void)
{
	return sale.lcore.counters.events[EVENT_LIMITS_SKIPPED];
}

static void a_burst_of_five_admits_five_of_a_hundred(void **state)
{
	(void)state;
	open_sale(ROUTE_WITH("{per: ip, rate: 1/s, burst: 5}"));
	assert_int_equal(ADMITTED_OF(100, "GET /buy/1"), 5);
	sale.lcore.now_ns += NS_PER_S - 1;
	assert_int_equal(ADMITTED_OF(100, "GET /buy/1"), 0);
	sale.lcore.now_ns += 1;
	assert_int_equal(ADMITTED_OF(100, "GET /buy/1"), 1);
	sale.lcore.now_ns += 3600 * NS_PER_S;
	assert_int_equal(ADMITTED_OF(100, "GET /buy/1"), 5);
}

static void a_clock_that_is_behind_still_gets_the_whole_burst(void **state)
{
	(void)state;
	open_sale(ROUTE_WITH("{per: ip, rate: 1/min, burst: 5}"));
	assert_int_equal(ADMITTED_OF(1, "GET /buy/1"), 1);
	sale.lcore.now_ns -= 20 * NS_PER_MS;
	assert_int_equal(ADMITTED_OF(99, "GET /buy/1"), 4);
}

static void a_client_that_polls_fast_still_gets_its_rate(void **state)
{
	unsigned admitted = 0;

	(void)state;
	open_sale(ROUTE_WITH("{per: ip, rate: 10/s, burst: 1}"));
	for (int ms = 0; ms < 5000; ms++, sale.lcore.now_ns += NS_PER_MS) {
		struct ruling ruling =
			rule_on(&sale.lcore, (struct question){.line = "GET /buy/1"});

		admitted += ruling.kind == RULING_ADMIT;
		assert_int_equal(ruling.retry_after_s, ruling.kind == RULING_REFUSE);
	}
	assert_int_equal(admitted, 50);
}

static void retry_after_is_the_longest_wait_rounded_up(void **state)
{
	(void)state;
	open_sale(ROUTE_WITH(
		"{per: ip, rate: 1/2s}, {per: user, rate: 1/5s}, {per: item, rate: 1/s}"));
	assert_ruling("buy admitted", "GET /buy/1");
	assert_ruling("buy rate_limited 5", "GET /buy/1");
	sale.lcore.now_ns += NS_PER_S - 1;
	assert_ruling("buy rate_limited 5", "GET /buy/1");
	sale.lcore.now_ns += 4 * NS_PER_S;
	assert_ruling("buy rate_limited 1", "GET /buy/1");
}

static void a_greedy_user_does_not_drain_the_item(void **state)
{
	(void)state;
	open_sale(
		ROUTE_WITH("{per: item, rate: 1/h, burst: 10}, {per: user, rate: 1/h, burst: 2}"));
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1", .user = "greedy"), 2);
	for (int user = 0; user < 8; user++)
		assert_ruling("buy admitted", "GET /buy/1", .user = text_of("%d", user));
	assert_int_equal(ADMITTED_OF(5, "GET /buy/1", .user = "late"), 0);
	assert_int_equal(ADMITTED_OF(5, "GET /buy/2", .user = "late"), 2);
}

static void only_an_admission_spends(void **state)
{
	(void)state;
	open_sale("routes: [{name: buy, path: /buy, item: 'form:sku', limits: [{per: ip, rate: "
		  "1/h}]}]");
	sell_out("42");
	assert_ruling("buy sold_out", "POST /buy", .headers = FORM, .body = "sku=42");
	assert_ruling("buy invalid", "POST /buy");
	assert_ruling("buy needs_body", "POST /buy", .headers = FORM, .body = "sku=7",
		      .body_is_late = true);
	assert_ruling("buy admitted", "POST /buy", .headers = FORM, .body = "sku=7",
		      .only_checks = true);
	assert_int_equal(ADMITTED_OF(5, "POST /buy", .headers = FORM, .body = "sku=7"), 1);
	assert_ruling("buy rate_limited 3600", "POST /buy", .headers = FORM, .body = "sku=7",
		      .body_is_late = true);
}

static void a_service_limit_is_shared_and_a_route_limit_is_not(void **state)
{
	(void)state;
	open_sale("limits: [{per: ip, rate: 1/h, burst: 5}], routes: ["
		  "{name: a, path: /a, limits: [{per: ip, rate: 1/h, burst: 2}]},"
		  "{name: b, path: /b, limits: [{per: ip, rate: 1/h, burst: 2}]}]");
	assert_int_equal(ADMITTED_OF(9, "GET /a"), 2);
	assert_int_equal(ADMITTED_OF(9, "GET /b"), 2);
	assert_int_equal(ADMITTED_OF(9, "GET /other"), 1);
}

static void two_limits_with_one_key_keep_their_own_buckets(void **state)
{
	(void)state;
	open_sale(ROUTE_WITH("{per: ip, rate: 2/s}, {per: ip, rate: 1/h, burst: 3}"));
	assert_int_equal(ADMITTED_OF(9, "GET /buy/1"), 2);
	sale.lcore.now_ns += NS_PER_S;
	assert_int_equal(ADMITTED_OF(9, "GET /buy/1"), 1);
}

static void ipv6_clients_count_by_subnet(void **state)
{
	(void)state;
	open_sale(ROUTE_WITH("{per: ip, rate: 1/s}"));
	assert_ruling("buy admitted", "GET /buy/1", .from = "2001:db8::1");
	assert_ruling("buy rate_limited 1", "GET /buy/1", .from = "2001:db8::ffff:0:0:2");
	assert_ruling("buy admitted", "GET /buy/1", .from = "2001:db8:0:1::1");
	assert_ruling("buy admitted", "GET /buy/1", .from = "198.18.0.1");
	assert_ruling("buy admitted", "GET /buy/1", .from = "198.18.0.2");
}

static void a_missing_key_counts_by_an_address_that_no_key_can_name(void **state)
{
	(void)state;
	open_sale(ROUTE_WITH("{per: 'query:uid', rate: 1/s}"));
	assert_ruling("buy admitted", "GET /buy/1?uid=" TEST_CLIENT);
	assert_ruling("buy admitted", "GET /buy/1?uid=%c6%12%00%32");
	assert_ruling("buy admitted", "GET /buy/1");
	assert_ruling("buy rate_limited 1", "GET /buy/1?uid=");
	assert_ruling("buy admitted", "GET /buy/1", .from = "198.18.0.51");
}

static void a_composite_key_has_a_bucket_for_each_combination(void **state)
{
	static const char *const pairs[][2] = {{"a", "a"}, {"b", "b"},  {"a", "b"},
					       {"b", "a"}, {"ab", "c"}, {"a", "bc"}};

	(void)state;
	open_sale(ROUTE_WITH("{per: [user, item], rate: 1/s}"));
	for (size_t i = 0; i < ARRAY_LENGTH(pairs); i++)
		assert_int_equal(
			ADMITTED_OF(3, text_of("GET /buy/%s", pairs[i][0]), .user = pairs[i][1]),
			1);
}

static void the_user_is_found_among_other_cookies(void **state)
{
	(void)state;
	open_sale(ROUTE_WITH("{per: user, rate: 1/s}"));
	assert_ruling("buy admitted", "GET /buy/1", .user = "ann");
	assert_ruling("buy rate_limited 1", "GET /buy/1",
		      .headers = text_of("Cookie: guid=bob; junk; pad=%012000d; uid=ann\r\n", 0));
	assert_ruling("buy rate_limited 1", "GET /buy/1", .user = "ann; uid=bob");
}

static void sources_of_the_user_must_agree(void **state)
{
	(void)state;
	open_sale("user: ['cookie:uid', 'query:uid'], limits: [{per: user, rate: 1/s}]");
	assert_ruling("unmatched invalid", "GET /?uid=bob", .user = "ann");
	assert_ruling("unmatched admitted", "GET /?uid=ann", .user = "ann");
	assert_ruling("unmatched rate_limited 1", "GET /?uid=ann", .user = "");
}

static void the_allowlist_lifts_only_limits_by_address(void **state)
{
	(void)state;
	open_sale(ROUTE_WITH("{per: ip, rate: 1/h}, {per: user, rate: 1/h, burst: 2},"
			     "{per: route, rate: 1/h, burst: 9}"));
	edit_prefix(sale.lists, LIST_ALLOWLIST, LIST_ADD, "198.18.0.0/24");
	assert_int_equal(ADMITTED_OF(20, "GET /buy/1", .user = "ann"), 2);
	assert_int_equal(ADMITTED_OF(20, "GET /buy/2"), 7);
}

static void flood_with_new_users(const char *line, unsigned count)
{
	static unsigned next_user;

	for (unsigned i = 0; i < count; i++)
		assert_int_equal(ADMITTED_OF(1, line, .user = text_of("bot%u", next_user++)), 1);
}

static void the_stated_number_of_buckets_fits(void **state)
{
	(void)state;
	open_sale_with_buckets(ROUTE_WITH("{per: user, rate: 1/h}"), 20000);
	for (unsigned round = 0; round < 2; round++)
		for (unsigned user = 0; user < 20000; user++)
			assert_int_equal(ADMITTED_OF(1, "GET /buy/1", .user = text_of("%u", user)),
					 round == 0);
}

static void a_full_table_skips_and_counts_but_evicts_no_spent_bucket(void **state)
{
	(void)state;
	open_sale_with_buckets(
		ROUTE_WITH("{per: user, rate: 1/min}, {per: ip, rate: 1/h, burst: 1010}"), 16);
	assert_int_equal(ADMITTED_OF(5, "GET /buy/1", .user = "ann"), 1);
	flood_with_new_users("GET /buy/1", 1000);
	assert_in_range(limits_skipped(), 900, 1000 - 16);
	assert_int_equal(ADMITTED_OF(5, "GET /buy/1", .user = "ann"), 0);

	uint64_t skipped = limits_skipped();
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1", .user = "bob"), 9);
	assert_int_equal(limits_skipped(), skipped + 9);
}

static void refilled_buckets_make_room(void **state)
{
	(void)state;
	open_sale_with_buckets(ROUTE_WITH("{per: user, rate: 1/s}"), 16);
	for (unsigned user = 0; user < 20000; user++) {
		assert_int_equal(ADMITTED_OF(1, "GET /buy/1", .user = text_of("%u", user)), 1);
		if (user >= 30)
			assert_int_equal(
				ADMITTED_OF(1, "GET /buy/1", .user = text_of("%u", user - 30)), 0);
		sale.lcore.now_ns += 25 * NS_PER_MS;
	}
	assert_int_equal(limits_skipped(), 0);
}

static void a_flood_of_users_leaves_room_for_addresses_and_items(void **state)
{
	(void)state;
	open_sale_with_buckets(
		"user: 'cookie:uid', routes: ["
		"{name: join, path: /join, limits: [{per: user, rate: 1/h}]},"
		"{name: page, path: /page, limits: [{per: ip, rate: 1/h}]},"
		"{name: buy, path: '/buy/{item}', limits: [{per: item, rate: 1/h}]}]",
		16);
	flood_with_new_users("GET /join", 1000);
	assert_int_equal(ADMITTED_OF(5, "GET /buy/hot"), 1);
	for (int item = 0; item < 1000; item++)
		assert_ruling("buy admitted", text_of("GET /buy/%d", item));
	assert_int_equal(ADMITTED_OF(5, "GET /page"), 1);
}

static void a_new_bucket_does_not_evict_one_of_the_same_request(void **state)
{
	(void)state;
	open_sale_with_buckets(ROUTE_WITH("{per: user, rate: 1/h}, {per: 'query:shop', rate: 1/s}"),
			       16);
	for (int second = 0; second < 100; second++, sale.lcore.now_ns += NS_PER_S) {
		flood_with_new_users("GET /buy/1?shop=a", 1);
		assert_ruling("buy rate_limited 1", "GET /buy/1?shop=a", .user = "ann");
	}
	assert_true(limits_skipped() > 0);
}

static void a_large_tables_fill_is_estimated_from_a_sample(void **state)
{
	const struct policy_limit limit = {.burst = 1, .interval_ns = NS_PER_S};
	struct hash_key secret = {0}, key;
	struct buckets buckets;

	(void)state;
	hash_key_derive(&key, &secret, "fill");
	assert_true(buckets_init(&buckets, 100000));
	for (uint64_t i = 0; i < 50000; i++) {
		struct bucket_claim claim = {bucket_key(hash_pair(&key, i, 0), BUCKET_OTHER),
					     &limit};

		buckets_spend(&buckets, &claim, 1, NS_PER_S);
	}
	assert_in_range(buckets_estimate_live(&buckets, NS_PER_S), 45000, 55000);
	assert_int_equal(buckets_estimate_live(&buckets, 2 * NS_PER_S), 0);
	buckets_release(&buckets);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SALE_TEST(a_burst_of_five_admits_five_of_a_hundred),
		SALE_TEST(a_clock_that_is_behind_still_gets_the_whole_burst),
		SALE_TEST(a_client_that_polls_fast_still_gets_its_rate),
		SALE_TEST(retry_after_is_the_longest_wait_rounded_up),
		SALE_TEST(a_greedy_user_does_not_drain_the_item),
		SALE_TEST(only_an_admission_spends),
		SALE_TEST(a_service_limit_is_shared_and_a_route_limit_is_not),
		SALE_TEST(two_limits_with_one_key_keep_their_own_buckets),
		SALE_TEST(ipv6_clients_count_by_subnet),
		SALE_TEST(a_missing_key_counts_by_an_address_that_no_key_can_name),
		SALE_TEST(a_composite_key_has_a_bucket_for_each_combination),
		SALE_TEST(the_user_is_found_among_other_cookies),
		SALE_TEST(sources_of_the_user_must_agree),
		SALE_TEST(the_allowlist_lifts_only_limits_by_address),
		SALE_TEST(the_stated_number_of_buckets_fits),
		SALE_TEST(a_full_table_skips_and_counts_but_evicts_no_spent_bucket),
		SALE_TEST(refilled_buckets_make_room),
		cmocka_unit_test(a_large_tables_fill_is_estimated_from_a_sample),
		SALE_TEST(a_flood_of_users_leaves_room_for_addresses_and_items),
		SALE_TEST(a_new_bucket_does_not_evict_one_of_the_same_request),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
