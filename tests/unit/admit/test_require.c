/* `require`, blocked users and disguise, and the order of all the rules. */
#include "fixture.h"

#define BUY(rules) "user: cookie:uid, routes: [{name: buy, path: '/buy/{item}', " rules "}]"

static void note(enum list_id list, const char *item, const char *user)
{
	lists_edit_pair(sale.lists, list, LIST_ADD, span_of(item), span_of(user));
}

static void block_user(const char *user)
{
	lists_edit_item(sale.lists, LIST_BLOCKED_USERS, LIST_ADD, span_of(user));
}

static void a_route_that_needs_a_user_refuses_a_stranger(void **state)
{
	(void)state;
	open_sale(BUY("require: user"));
	assert_verdict("login_required", "GET /buy/1");
	assert_verdict("login_required", "GET /buy/1", .user = "");
	assert_verdict("admitted", "GET /buy/1", .user = "7");
	assert_verdict("admitted", "GET /elsewhere");
}

static void a_reservation_and_a_purchase_are_of_one_user_and_item(void **state)
{
	(void)state;
	open_sale(BUY("item_format: integer, require: [reservation, purchase_limit]"));
	note(LIST_RESERVED, "1", "ann");
	note(LIST_RESERVED, "2", "ann");
	assert_verdict("login_required", "GET /buy/1");
	assert_verdict("admitted", "GET /buy/01", .user = "ann");
	assert_verdict("not_reserved", "GET /buy/1", .user = "bob");
	assert_verdict("not_reserved", "GET /buy/3", .user = "ann");
	note(LIST_BOUGHT, "1", "ann");
	assert_verdict("limit_reached", "GET /buy/1", .user = "%61nn");
	assert_verdict("admitted", "GET /buy/2", .user = "ann");
}

static void parameters_must_be_present_and_well_formed(void **state)
{
	static const struct {
		const char *rule, *good[3], *bad[7];
	} cases[] = {
		{"'query:p'", {"x", "%20"}, {"", "1&p=2"}},
		{"{from: 'query:p', format: integer, min: 1, max: 12}",
		 {"1", "12", "%31"},
		 {"0", "13", "-1", "1.0", "010", "18446744073709551617"}},
		{"{from: 'query:p', format: digits, min_length: 3, max_length: 4}",
		 {"007", "1234"},
		 {"12", "12345", "12a", "12%00"}},
		{"{from: 'query:p', format: hex}", {"09afAF"}, {"0g", "0x1"}},
		{"{from: 'query:p', format: alphanumeric}",
		 {"azAZ09"},
		 {"a-b", "%C3%A9", "a@", "%7B"}},
		{"{from: 'query:p', format: uuid}",
		 {"123e4567-E89b-12d3-a456-426614174000"},
		 {"123e4567", "123e4567-e89b-12d3-a4560426614174000",
		  "123e4567-e89b-12d3-a456-4266141740000"}},
	};

	(void)state;
	open_sale("");
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		reload_sale(text_of(BUY("require: [%s]"), cases[i].rule));
		assert_verdict("invalid", "GET /buy/1");
		for (size_t j = 0; j < ARRAY_LENGTH(cases[i].good) && cases[i].good[j]; j++)
			assert_verdict("admitted", text_of("GET /buy/1?p=%s", cases[i].good[j]));
		for (size_t j = 0; cases[i].bad[j]; j++)
			assert_verdict("invalid", text_of("GET /buy/1?p=%s", cases[i].bad[j]));
	}
	assert_reason("require", "query:p does not have the format uuid", "GET /buy/1?p=1");
}

static void the_body_is_awaited_only_if_the_head_refuses_nothing(void **state)
{
	(void)state;
	open_sale("user: json:uid, routes: [{path: /buy, item: [query:sku, json:sku], require: "
		  "[reservation, 'json:address']}]");
	note(LIST_RESERVED, "1", "ann");
	sell_out("9");
	assert_verdict("needs_body", "POST /buy", .headers = JSON, .body = "{}",
		       .body_is_late = true);
	assert_verdict("needs_body", "POST /buy?sku=1", .headers = JSON, .body = "{}",
		       .body_is_late = true);
	assert_verdict("sold_out", "POST /buy?sku=9", .headers = JSON, .body = "{}",
		       .body_is_late = true);
	assert_verdict("login_required", "POST /buy?sku=1", .headers = FORM, .body = "a=1",
		       .body_is_late = true);
	assert_verdict("invalid", "POST /buy?sku=1", .headers = JSON, .body = "{\"uid\":\"ann\"}");
	assert_verdict("admitted", "POST /buy", .headers = JSON,
		       .body = "{\"uid\":\"ann\",\"sku\":1,\"address\":5}");
}

static void a_route_s_rules_wait_until_the_item_says_that_it_is_the_route(void **state)
{
	(void)state;
	open_sale("routes: [{path: /buy, item: form:sku, items: [1], open: {until: "
		  "1971-01-01T00:00Z}}]");
	set_unix_time(1800000000);
	assert_verdict("needs_body", "POST /buy", .headers = FORM, .body = "sku=2",
		       .body_is_late = true);
	assert_verdict("admitted", "POST /buy", .headers = FORM, .body = "sku=2");
	assert_verdict("not_open", "POST /buy", .headers = FORM, .body = "sku=1");
}

static void a_blocked_user_is_refused_on_every_route_and_from_any_address(void **state)
{
	(void)state;
	open_sale("user: [cookie:uid, query:uid]");
	edit_prefix(sale.lists, LIST_ALLOWLIST, LIST_ADD, TEST_CLIENT);
	block_user("bot");
	assert_verdict("blacklisted", "GET /", .user = "bot");
	assert_reason("blocked", "user bot is blocked", "GET /?uid=bot");
	assert_verdict("invalid", "GET /?uid=ann", .user = "bot");
	assert_verdict("admitted", "GET /", .user = "ann");
	assert_verdict("admitted", "GET /");
}

static bool is_heard_in_full(const char *line, const char *user)
{
	const struct admit_request *request =
		request_of((struct question){.line = line, .user = user});
	struct admit_case prepared;

	admit_route(sale.judge, sale.lcore.workspace, request, &prepared);
	admit_weigh(sale.judge, sale.lcore.workspace, request, &prepared, sale.lcore.now_ns);
	return prepared.has_rules;
}

static void stock_and_a_blocked_user_keep_others_on_the_short_path(void **state)
{
	(void)state;
	open_sale(BUY(""));
	block_user("bot");
	set_stock("1", 0);
	assert_false(is_heard_in_full("GET /buy/1", "ann"));
	assert_false(is_heard_in_full("GET /buy/2", "ann"));
	assert_false(is_heard_in_full("GET /", NULL));
	assert_verdict("sold_out", "GET /buy/1", .user = "ann");
	assert_verdict("blacklisted", "GET /buy/1", .user = "bot");
	assert_verdict("invalid", "GET //x/buy/1", .user = "ann");
	assert_verdict("blacklisted", "GET //x/buy/1", .user = "bot");
}

static void disguise_is_for_routes_that_can_sell_out(void **state)
{
	(void)state;
	sale.top_keys = "blacklist: {action: disguise}";
	open_sale(
		"user: cookie:uid, routes: [{path: '/buy/{item}'}, {path: /order, item: query:sku},"
		"{path: '/page/{item}', sold_out: ignore}]");
	edit_prefix(sale.lists, LIST_BLACKLIST, LIST_ADD, "198.19.0.7");
	assert_verdict("disguised", "GET /buy/1", .from = "198.19.0.7");
	assert_verdict("disguised", "GET /order?sku=1", .from = "198.19.0.7");
	assert_verdict("blacklisted", "GET /page/1", .from = "198.19.0.7");
	assert_verdict("blacklisted", "GET /", .from = "198.19.0.7");
	block_user("bot");
	assert_verdict("disguised", "GET /buy/1", .user = "bot");
	assert_verdict("admitted", "GET /buy/1", .user = "ann");
}

#define EVERY_RULE                                                                          \
	"user: cookie:uid, routes: [{path: /buy, item: query:sku, open: {from: "            \
	"1971-01-01T00:00Z},"                                                               \
	"require: [reservation, purchase_limit, 'query:size'], lottery: {admit: 0.0001%%}," \
	"token: {require: {step: a, in: query:token, when: %s}}}], dry_run: %s"

/* The request has every fault, and loses one at a time. */
static void assert_order(bool is_dry_run)
{
#define assert_next(verdict, ...) \
	assert_verdict(is_dry_run ? "admitted, not " verdict : verdict, __VA_ARGS__)
	open_sale(text_of(EVERY_RULE, "always", is_dry_run ? "true" : "false"));
	block_user("bot");
	sell_out("9");
	note(LIST_BOUGHT, "1", "ann");
	assert_next("blacklisted", "GET /buy", .user = "bot");
	assert_verdict(is_dry_run ? "admitted, not not_open" : "not_open 31535000", "GET /buy");
	set_unix_time(1800000000);
	assert_next("login_required", "GET /buy");
	assert_next("invalid", "GET /buy?size=1", .user = "ann");
	assert_next("invalid", "GET /buy?sku=9", .user = "ann");
	assert_next("sold_out", "GET /buy?sku=9&size=1", .user = "ann");
	assert_next("not_reserved", "GET /buy?sku=1&size=1", .user = "ann");
	note(LIST_RESERVED, "1", "ann");
	assert_next("limit_reached", "GET /buy?sku=1&size=1", .user = "ann");
	note(LIST_RESERVED, "2", "ann");
	assert_next("bad_token", "GET /buy?sku=2&size=1", .user = "ann");
	reload_sale(text_of(EVERY_RULE, "busy", is_dry_run ? "true" : "false"));
	assert_next("unlucky", "GET /buy?sku=2&size=1", .user = "ann");
}

static void the_cheapest_and_most_final_rule_speaks_first(void **state)
{
	(void)state;
	assert_order(false);
}

static void a_dry_run_admits_past_every_rule_and_names_it(void **state)
{
	(void)state;
	assert_order(true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SALE_TEST(a_route_that_needs_a_user_refuses_a_stranger),
		SALE_TEST(a_reservation_and_a_purchase_are_of_one_user_and_item),
		SALE_TEST(parameters_must_be_present_and_well_formed),
		SALE_TEST(the_body_is_awaited_only_if_the_head_refuses_nothing),
		SALE_TEST(a_route_s_rules_wait_until_the_item_says_that_it_is_the_route),
		SALE_TEST(a_blocked_user_is_refused_on_every_route_and_from_any_address),
		SALE_TEST(stock_and_a_blocked_user_keep_others_on_the_short_path),
		SALE_TEST(disguise_is_for_routes_that_can_sell_out),
		SALE_TEST(the_cheapest_and_most_final_rule_speaks_first),
		SALE_TEST(a_dry_run_admits_past_every_rule_and_names_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
