/* Selling out by stock, and `stock` windows. */
#include "fixture.h"

#define BUY(rules) \
	"routes: [{path: '/buy/{item}', " rules "}, {path: '/page/{item}', sold_out: ignore}]"

static void an_item_sells_out_at_zero_and_returns_with_its_stock(void **state)
{
	(void)state;
	open_sale(BUY(""));
	set_stock("1", 0);
	assert_verdict("sold_out", "GET /buy/1");
	assert_verdict("admitted", "GET /page/1");
	assert_verdict("admitted", "GET /buy/2");
	set_stock("1", 2);
	assert_int_equal(ADMITTED_OF(9, "GET /buy/1"), 9);
	assert_reason("sold_out", "the item is on sale, with 2 in stock", "GET /buy/1");
	sell_out("1");
	assert_verdict("sold_out", "GET /buy/1");
	lists_set_stock_rules(sale.lists, &(struct stock_rules){.missing_is_sold_out = true});
	assert_verdict("sold_out", "GET /buy/2");
	assert_verdict("admitted", "GET /");
}

static void each_slot_has_its_own_stock_and_window(void **state)
{
	(void)state;
	open_sale(BUY("open: {zone: Asia/Shanghai, times: ['10:00-11:00', '11:00-12:00']}, stock: "
		      "{factor: 2, window: 1h}"));
	lists_set_stock_rules(sale.lists,
			      &(struct stock_rules){.slot_mask = SLOT_FIELD(SLOT_HOUR, 0xff)});
	lists_edit_stock(sale.lists, LIST_ADD, SPAN("1"), SLOT_FIELD(SLOT_HOUR, 10), 1);
	lists_edit_stock(sale.lists, LIST_ADD, SPAN("1"), SLOT_FIELD(SLOT_HOUR, 11), 5);
	set_unix_time(1798772399); /* 10:59:59 in Shanghai */
	assert_int_equal(ADMITTED_OF(20, "GET /buy/1"), 2);
	lists_edit_stock(sale.lists, LIST_ADD, SPAN("1"), SLOT_FIELD(SLOT_HOUR, 10), 0);
	assert_verdict("sold_out", "GET /buy/1");
	wait_ms(1000);
	assert_int_equal(ADMITTED_OF(20, "GET /buy/1"), 10);
}

static void a_window_opens_at_the_first_request_with_known_stock(void **state)
{
	(void)state;
	open_sale(BUY("stock: {factor: 3, window: 2s}"));
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1"), 50);
	set_stock("1", 10);
	set_stock("2", 1);
	wait_ms(700);
	assert_int_equal(ADMITTED_OF(1, "GET /buy/1"), 1);
	set_stock("1", 4);
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1"), 29);
	assert_verdict("busy 2", "GET /buy/1");
	assert_int_equal(ADMITTED_OF(50, "GET /buy/2"), 3);
	wait_ms(1999);
	assert_verdict("busy 1", "GET /buy/1");
	assert_reason("stock", "the item's window admits 0 more, and ends in 0.001 s",
		      "GET /buy/1");
	wait_ms(1);
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1"), 12);
}

static void a_fraction_is_rounded_up_and_a_window_outlasts_a_reload(void **state)
{
	(void)state;
	open_sale(BUY("stock: {factor: 1.1}"));
	set_stock("1", 10);
	set_stock("2", 1);
	assert_int_equal(ADMITTED_OF(5, "GET /buy/1"), 5);
	assert_int_equal(ADMITTED_OF(5, "GET /buy/2"), 2);
	reload_sale("routes: [{path: /new}, {path: '/buy/{item}', stock: {factor: 2}}]");
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1"), 6);
	wait_ms(1000);
	assert_int_equal(ADMITTED_OF(50, "GET /buy/1"), 20);
}

static void a_window_and_a_limit_spend_together_or_not_at_all(void **state)
{
	(void)state;
	open_sale(BUY("stock: {factor: 3}, limits: {per: ip, rate: 1/h, burst: 2}"));
	set_stock("1", 1);
	assert_int_equal(ADMITTED_OF(9, "GET /buy/1", .only_checks = true), 9);
	assert_int_equal(ADMITTED_OF(9, "GET /buy/1"), 2);
	assert_int_equal(ADMITTED_OF(9, "GET /buy/1", .from = "198.19.0.1"), 1);
	wait_ms(1000);
	assert_verdict("admitted", "GET /buy/1", .from = "198.19.0.1");
}

static void a_dry_run_keeps_windows_as_a_real_one_would(void **state)
{
	(void)state;
	open_sale("dry_run: true, " BUY("stock: {factor: 1}"));
	set_stock("1", 1);
	assert_verdict("admitted", "GET /buy/1");
	assert_verdict("admitted, not busy", "GET /buy/1");
}

static void a_window_without_room_is_skipped_and_counted(void **state)
{
	unsigned twice = 0;

	(void)state;
	open_sale_with_buckets("routes: [{path: '/{item}', stock: {factor: 1}}]", 16);
	for (int i = 0; i < 40; i++) {
		lists_edit_stock(sale.lists, LIST_ADD, span_of(text_of("%d", i)), 0, 1);
		twice += ADMITTED_OF(2, text_of("GET /%d", i)) == 2;
		lists_edit_stock(sale.lists, LIST_REMOVE, span_of(text_of("%d", i)), 0, 0);
	}
	assert_in_range(twice, 1, 39);
	assert_int_equal(sale.lcore.counters.events[EVENT_LIMITS_SKIPPED], 2 * twice);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SALE_TEST(an_item_sells_out_at_zero_and_returns_with_its_stock),
		SALE_TEST(each_slot_has_its_own_stock_and_window),
		SALE_TEST(a_window_opens_at_the_first_request_with_known_stock),
		SALE_TEST(a_fraction_is_rounded_up_and_a_window_outlasts_a_reload),
		SALE_TEST(a_window_and_a_limit_spend_together_or_not_at_all),
		SALE_TEST(a_dry_run_keeps_windows_as_a_real_one_would),
		SALE_TEST(a_window_without_room_is_skipped_and_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
