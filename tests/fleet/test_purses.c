/* `scope: fleet` as one box's judge sees it. The test stands in for the control plane. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "admit/leases.h"
#include "admit/purse_table.h"
#include "unit/admit/fixture.h"

#define BUY(rules) "routes: [{name: buy, path: '/buy/{item}', " rules "}]"
#define SLOW(per, burst) "{per: " per ", rate: 1/h, burst: " #burst ", scope: fleet}"

static struct purse_report reports[FLEET_SEATS];

static int obey(struct lease_order order)
{
	return leases_obey(judge_purses(sale.judge), (struct span){(char *)&order, sizeof(order)},
			   sale.lcore.now_ns, reports);
}

static int report_as_one_of(uint32_t boxes)
{
	return obey((struct lease_order){LEASE_REPORT, .boxes = boxes});
}

/* For the first purse of the last report, which is the first limit's. */
static void lease(uint32_t tokens)
{
	const struct policy_limit *limit = &sale.config->policy->limits[0];
	struct lease granted = {reports[0].name,
				{limit->interval_ns, limit->burst, .is_window = false},
				.tokens = tokens,
				.is_granted = true};

	assert_int_equal(obey((struct lease_order){LEASE_APPLY, 3, 1, {granted}}), 0);
}

static void open_sale_on_one_of_three(const char *rules)
{
	open_sale(rules);
	assert_int_equal(report_as_one_of(3), 0);
}

static void a_box_admits_its_share_then_its_lease_and_never_more_than_the_limit(void **state)
{
	(void)state;
	open_sale_on_one_of_three(BUY("limits: " SLOW("item", 30)));
	assert_int_equal(ADMITTED_OF(4, "GET /buy/2"), 4);
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1"), 10);
	assert_verdict("rate_limited 10800", "GET /buy/1");
	assert_int_equal(report_as_one_of(3), 1);
	lease(7);
	assert_reason("fleet",
		      "limit 1 of the route is shared by 3 boxes, and this one holds 7 tokens on "
		      "lease from Redis",
		      "GET /buy/1");
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1"), 7);
	assert_int_equal(report_as_one_of(3), 1);
	assert_int_equal(reports[0].spent, 7);
	assert_int_equal(reports[0].refused, 43);
	lease(1000);
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1"), 13);
}

static void what_is_spent_while_a_lease_travels_comes_out_of_it(void **state)
{
	(void)state;
	open_sale_on_one_of_three(BUY("limits: " SLOW("route", 30)));
	assert_int_equal(ADMITTED_OF(6, "GET /buy/1"), 6);
	assert_int_equal(report_as_one_of(3), 1);
	assert_int_equal(ADMITTED_OF(3, "GET /buy/2"), 3);
	lease(5);
	assert_int_equal(ADMITTED_OF(50, "GET /buy/3"), 2);
	lease(5);
	report_as_one_of(3);
	wait_ms(LEASE_MS);
	lease(5);
	assert_int_equal(ADMITTED_OF(50, "GET /buy/3"), 0);
}

static void a_refusal_spends_nothing_and_writes_to_no_purse(void **state)
{
	(void)state;
	open_sale_on_one_of_three("user: 'cookie:uid', " BUY("limits: [" SLOW(
		"route", 30) ", " SLOW("item", 9) ", "
						  "{per: user, rate: 1/h, burst: 4}]"));
	assert_int_equal(ADMITTED_OF(9, "GET /buy/1", .user = "ann"), 3);

	const struct purses *purses = judge_purses(sale.judge);
	size_t bytes = purses->group_count * sizeof(struct purse_group);
	char *before = memcpy(test_malloc(bytes), purses->groups, bytes);
	wait_ms(1000);
	assert_int_equal(ADMITTED_OF(99, "GET /buy/1", .user = "ann"), 0);
	assert_memory_equal(before, purses->groups, bytes);
	test_free(before);

	assert_int_equal(ADMITTED_OF(99, "GET /buy/2", .user = "ann"), 1);
	assert_int_equal(ADMITTED_OF(9, "GET /buy/3", .user = "bob"), 3);
	assert_int_equal(ADMITTED_OF(9, "GET /buy/4", .user = "cy"), 3);
	assert_int_equal(ADMITTED_OF(9, "GET /buy/5", .user = "di"), 0);
}

static void a_service_s_limit_has_a_purse_for_each_route_and_none_without_an_item(void **state)
{
	(void)state;
	open_sale_on_one_of_three("limits: " SLOW("route", 9) ", routes: [{path: /a}, {path: /b}]");
	assert_int_equal(ADMITTED_OF(9, "GET /a"), 3);
	assert_int_equal(ADMITTED_OF(9, "GET /b"), 3);
	reload_sale(
		"limits: " SLOW("item", 9) ", routes: [{path: '/a/{item}'}, {path: '/b/{item}'}]");
	assert_int_equal(ADMITTED_OF(2, "GET /a/1"), 2);
	assert_int_equal(ADMITTED_OF(9, "GET /b/1"), 1);
	assert_int_equal(ADMITTED_OF(99, "GET /"), 9);
}

static void a_purse_outlasts_a_reload_and_follows_a_new_rate(void **state)
{
	(void)state;
	open_sale(BUY(""));
	assert_null(judge_purses(sale.judge));
	reload_sale(BUY("limits: " SLOW("item", 30)));
	report_as_one_of(3);
	assert_int_equal(ADMITTED_OF(6, "GET /buy/1"), 6);
	reload_sale("routes: [{path: /new}, {name: buy, path: '/buy/{item}', limits: "
		    "[{per: ip, rate: 99/s}, {per: item, rate: 30/s, scope: fleet}]}]");
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1"), 4);
	wait_ms(500);
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1"), 4);
}

static void a_stock_window_opens_with_a_share_of_known_stock(void **state)
{
	(void)state;
	open_sale_on_one_of_three(BUY("stock: {factor: 3, window: 2s, scope: fleet}"));
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1"), 50);
	set_stock("1", 10);
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1"), 10);
	assert_verdict("busy 2", "GET /buy/1");
	assert_reason("fleet",
		      "the stock window is shared by 3 boxes, and this one holds 0 tokens of its "
		      "even share",
		      "GET /buy/1");
	set_stock("1", 4);
	wait_ms(2000);
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1"), 4);
}

static void a_full_table_leaves_a_key_to_this_box_s_own_limit(void **state)
{
	(void)state;
	open_sale_with_buckets(BUY("limits: " SLOW("item", 9)), 200);
	report_as_one_of(3);
	for (unsigned item = 0; item < GROUP_PURSES; item++)
		assert_int_equal(ADMITTED_OF(99, text_of("GET /buy/%u", item)), 3);
	assert_int_equal(ADMITTED_OF(99, "GET /buy/late"), 9);
	assert_int_equal(sale.lcore.counters.events[EVENT_LIMITS_SKIPPED], 9);
	wait_ms(UINT64_C(9) * 3600 * 1000);
	assert_int_equal(ADMITTED_OF(99, "GET /buy/late"), 3);
}

static void boxes_name_a_purse_alike(void **state)
{
	(void)state;
	open_sale_on_one_of_three(BUY("limits: " SLOW("item", 3)));
	ADMITTED_OF(1, "GET /buy/1");
	assert_int_equal(report_as_one_of(3), 1);

	struct purse_name name = reports[0].name;
	restart_sale(BUY("limits: [{per: ip, rate: 9/s}, " SLOW("item", 1) "]"));
	ADMITTED_OF(1, "GET /buy/%31");
	assert_int_equal(report_as_one_of(3), 1);
	assert_memory_equal(&name, &reports[0].name, sizeof(name));
}

static void assert_refused(const char *rules, const char *remedy)
{
	struct config_error error;

	assert_null(compile_sale(rules, &error));
	if (!strstr(error.message, remedy))
		fail_msg("%s", error.message);
}

static void what_cannot_be_shared_is_an_error_and_so_is_a_bad_order(void **state)
{
	(void)state;
	open_sale(BUY("limits: [" SLOW("[route, item]", 3) ", {per: ip, rate: 1/s, scope: box}]"));
	assert_refused(BUY("limits: " SLOW("ip", 3)), "only a limit per route, per item or both");
	assert_refused(BUY("limits: " SLOW("[item, 'query:a']", 3)), "only a limit per route");
	assert_refused(BUY("limits: {per: item, rate: 1/s, scope: fleet, dry_run: true}"),
		       "put dry_run on the service");
	assert_refused(BUY("stock: {factor: 1, scope: global}"), "fleet");
	sale.top_keys = "";
	assert_refused(BUY("limits: " SLOW("item", 3)), "add redis.url");
	sale.top_keys = NULL;

	assert_int_equal(report_as_one_of(0), -1);
	assert_int_equal(obey((struct lease_order){LEASE_APPLY, 1, .count = 1}), -1);
	assert_int_equal(obey((struct lease_order){LEASE_APPLY, 1, .count = FLEET_MAX_POTS + 1}),
			 -1);
	assert_int_equal(leases_obey(NULL, SPAN("short"), 0, reports), -1);
}

#define LCORES 4
#define SHARE 3000

static atomic_uint admitted, lcores_done;

static void *buy_as_each_user(void *context)
{
	struct lcore *lcore = context;

	for (unsigned i = 0; i < 4 * SHARE; i++) {
		char user[16];

		/* Lcores race for each user's one token, and the losers give the purse's back. */
		snprintf(user, sizeof(user), "%u", i / 2);
		admitted += rule_on(lcore, (struct question){"GET /buy/1", .user = user}).kind ==
			    RULING_ADMIT;
	}
	lcores_done++;
	return NULL;
}

static void lcores_and_rounds_together_spend_a_share_exactly(void **state)
{
	(void)state;
	struct lcore *lcores = calloc(LCORES, sizeof(*lcores));
	pthread_t threads[LCORES];

	open_sale_with_buckets("user: 'cookie:uid', " BUY(
				       "limits: [" SLOW("item", 9000) ", {per: user, rate: 1/h}]"),
			       100000);
	report_as_one_of(3);
	for (unsigned i = 0; i < LCORES; i++) {
		lcores[i].workspace = admit_workspace_create(&lcores[i].counters);
		lcores[i].now_ns = sale.lcore.now_ns;
		pthread_create(&threads[i], NULL, buy_as_each_user, &lcores[i]);
	}
	while (lcores_done < LCORES)
		if (report_as_one_of(3) == 1)
			obey((struct lease_order){LEASE_APPLY, .boxes = 3});
	for (unsigned i = 0; i < LCORES; i++) {
		pthread_join(threads[i], NULL);
		admit_workspace_destroy(lcores[i].workspace);
	}
	free(lcores);
	assert_int_equal(admitted, SHARE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SALE_TEST(a_box_admits_its_share_then_its_lease_and_never_more_than_the_limit),
		SALE_TEST(what_is_spent_while_a_lease_travels_comes_out_of_it),
		SALE_TEST(a_refusal_spends_nothing_and_writes_to_no_purse),
		SALE_TEST(a_service_s_limit_has_a_purse_for_each_route_and_none_without_an_item),
		SALE_TEST(a_purse_outlasts_a_reload_and_follows_a_new_rate),
		SALE_TEST(a_stock_window_opens_with_a_share_of_known_stock),
		SALE_TEST(a_full_table_leaves_a_key_to_this_box_s_own_limit),
		SALE_TEST(boxes_name_a_purse_alike),
		SALE_TEST(what_cannot_be_shared_is_an_error_and_so_is_a_bad_order),
		SALE_TEST(lcores_and_rounds_together_spend_a_share_exactly),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
