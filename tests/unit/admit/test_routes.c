#include "unit/admit/fixture.h"

static void the_first_matching_route_wins(void **state)
{
	(void)state;
	open_sale("routes: [{name: root, path: /}, {name: logo, path: /static/logo},"
		  " {name: static, path: '/static/*'}, {name: posts, path: '/*', methods: POST}]");
	assert_ruling("root admitted", "GET /");
	assert_ruling("logo admitted", "GET /static/logo?v=2");
	assert_ruling("static admitted", "GET /static/logo/big");
	assert_ruling("static admitted", "POST /static");
	assert_ruling("static admitted", "GET /static/");
	assert_ruling("unmatched admitted", "GET /statics");
	assert_ruling("posts admitted", "POST /statics");
}

static void a_pattern_is_read_as_a_path_is(void **state)
{
	(void)state;
	open_sale("routes: [{name: buy, path: '/Flash Sale/{item}/Buy/'},"
		  " {name: photos, path: '/photo/{item}/*'}]");
	sell_out("7");
	assert_ruling("buy sold_out", "GET /flash%20sale/7/buy");
	assert_ruling("unmatched admitted", "GET /flash%20sale/7/buyer");
	assert_ruling("unmatched admitted", "GET /flash%20sale/7/8/buy");
	assert_ruling("unmatched admitted", "GET /flash%20sale//buy");
	assert_ruling("photos sold_out", "GET /photo/7");
	assert_ruling("photos sold_out", "GET /photo/7/a/b");
	assert_ruling("unmatched admitted", "GET /photo/");
}

static void no_spelling_of_a_path_gets_past_its_rule(void **state)
{
	static const char *const lines[] = {
		"GET /buy/42",      "GET /buy/%34%32",
		"GET /buy/./42",    "GET /x/../buy/42",
		"GET //buy//42/",   "GET /BUY/42",
		"GET /%62uy/42",    "GET /buy;a=1/42;b",
		"GET /buy/42?x=43", "GET http://shop.example/buy/42",
	};

	(void)state;
	open_sale("routes: [{name: buy, path: '/buy/{item}'}]");
	sell_out("42");
	sell_out("Hat");
	for (size_t i = 0; i < ARRAY_LENGTH(lines); i++)
		assert_ruling("buy sold_out", lines[i]);
	assert_ruling("buy admitted", "GET /buy/420");
	assert_ruling("buy admitted", "GET /buy/042");
	assert_ruling("buy sold_out", "HEAD /buy/Hat");
	assert_ruling("buy admitted", "GET /buy/hat");
	assert_ruling("unmatched invalid", "GET /buy/42%00");
}

static void a_path_that_a_url_parser_takes_to_another_route_is_invalid(void **state)
{
	static const char *const paths[] = {
		"//x/buy",     "/\\x/buy",   "///x/buy",     "//x\\buy",     "//x\\y/buy",
		"//x%2Fy/buy", "//x/%62uy/", "//u@x:80/buy", "//static/buy", "http://shop//x/buy",
	};

	(void)state;
	open_sale("routes: [{name: root, path: /, methods: PUT}, {name: buy, path: /buy, methods: "
		  "POST},"
		  " {name: static, path: '/static/*'}, {name: item, path: '/item/{item}/*'}]");
	for (size_t i = 0; i < ARRAY_LENGTH(paths); i++)
		assert_ruling("buy invalid", text_of("POST %s", paths[i]));
	assert_ruling("item invalid", "POST //item/item/42");
	assert_ruling("root invalid", "PUT //x");
	assert_ruling("unmatched admitted", "GET //x/buy");
	assert_ruling("unmatched admitted", "POST /x//buy");
}

static void doubled_slashes_keep_their_route_beside_the_root_and_a_catch_all(void **state)
{
	(void)state;
	open_sale("routes: [{name: root, path: /}, {name: buy, path: /buy},"
		  " {name: item, path: '/item/{item}/buy'}, {name: rest, path: '/*'}]");
	sell_out("42");
	assert_ruling("root admitted", "GET //");
	assert_ruling("buy admitted", "POST //buy");
	assert_ruling("buy admitted", "POST ///buy//");
	assert_ruling("item sold_out", "POST /item//42/buy");
	assert_ruling("item sold_out", "POST //item/42/buy");
	assert_ruling("rest admitted", "GET //css/site.css");
	assert_ruling("buy invalid", "POST //x/buy");
}

static void an_item_with_a_disputed_separator_inside_is_invalid(void **state)
{
	static const char *const paths[] = {
		"/item/42%2Fx/buy",      "/item/42%5Cx/buy",    "/item/42\\x/buy",
		"/item\\42%2Fx\\buy",    "/item%2F42\\x%2Fbuy", "//x/item/42%2fx/buy",
		"/\\x\\item/42%2Fx/buy",
	};

	(void)state;
	open_sale("routes: [{name: buy, path: '/item/{item}/buy', item_format: integer},"
		  " {name: photo, path: '/photo/{item}/*'}, {name: rest, path: '/*'}]");
	sell_out("42");
	for (size_t i = 0; i < ARRAY_LENGTH(paths); i++)
		assert_ruling("buy invalid", text_of("POST %s", paths[i]));
	assert_ruling("photo invalid", "GET /photo/a%2Fb/c");
	assert_ruling("photo admitted", "GET /photo/a/b%2Fc");
	assert_ruling("buy sold_out", "POST /item%2F42%2Fbuy");
	assert_ruling("buy sold_out", "POST /item/%2F42%2F/buy");
	assert_ruling("rest admitted", "GET /files/a%2Fb");
}

static void methods_are_understood_as_backends_do(void **state)
{
	(void)state;
	open_sale("routes: [{name: probe, path: /up, methods: HEAD},"
		  " {name: buy, path: /buy, methods: [GET, POST]}]");
	assert_ruling("buy admitted", "POST /buy");
	assert_ruling("buy admitted", "HEAD /buy");
	assert_ruling("unmatched admitted", "PUT /buy");
	assert_ruling("unmatched admitted", "GET /up");
}

static void hosts_match_in_any_case_and_on_any_port(void **state)
{
	(void)state;
	open_sale("routes: [{name: buy, path: /buy, hosts: [m.example, SHOP.example]}]");
	assert_ruling("buy admitted", "GET /buy", .host = "Shop.Example:80");
	assert_ruling("buy admitted", "GET /buy", .host = "shop.example.");
	assert_ruling("unmatched admitted", "GET /buy", .host = "shop.example.org");
}

static void every_source_of_the_item_must_agree(void **state)
{
	(void)state;
	open_sale("routes: [{name: buy, path: /buy,"
		  " item: ['query:sku', 'header:Sku', 'form:sku', 'json:order.sku']}]");
	sell_out("42");
	assert_ruling("buy sold_out", "POST /buy?sku=42");
	assert_ruling("buy sold_out", "POST /buy", .headers = "sku: 42\r\n");
	assert_ruling("buy sold_out", "POST /buy?sku=42", .headers = FORM, .body = "sku=%342");
	assert_ruling("buy sold_out", "POST /buy", .headers = JSON,
		      .body = "{\"order\":{\"sku\":42}}");
	assert_ruling("buy invalid", "POST /buy?sku=7", .headers = FORM, .body = "sku=42");
	assert_ruling("buy invalid", "POST /buy?sku=42", .headers = FORM, .body = "sku=7");
	assert_ruling("buy invalid", "POST /buy?sku=7&sku=42");
}

static void a_missing_empty_or_overlong_item_is_invalid(void **state)
{
	(void)state;
	open_sale("routes: [{name: buy, path: /buy, item: ['query:sku', 'json:sku']}]");
	assert_ruling("buy invalid", "GET /buy");
	assert_ruling("buy invalid", "GET /buy?sku=");
	assert_ruling("buy invalid", "POST /buy", .headers = JSON, .body = "{}");
	assert_ruling("buy admitted", text_of("GET /buy?sku=%0*d", POLICY_MAX_ITEM_BYTES, 1));
	assert_ruling("buy invalid", text_of("GET /buy?sku=%0*d", POLICY_MAX_ITEM_BYTES + 1, 1));
}

static void an_integer_item_has_one_spelling(void **state)
{
	static const char *const sold_out[] = {"42", "042", "+42", "%2B042", "42%0a", "-07", "-00"};
	static const char *const invalid[] = {"42.0", "4e1", "0x2a", "42abc",
					      "4+2",  "-",   "--7",  "+"};

	(void)state;
	open_sale("routes: [{name: buy, path: /buy, item: ['query:sku', 'header:Sku'],"
		  " item_format: integer}]");
	sell_out("42");
	sell_out("-7");
	sell_out("0");
	for (size_t i = 0; i < ARRAY_LENGTH(sold_out); i++)
		assert_ruling("buy sold_out", text_of("GET /buy?sku=%s", sold_out[i]));
	for (size_t i = 0; i < ARRAY_LENGTH(invalid); i++)
		assert_ruling("buy invalid", text_of("GET /buy?sku=%s", invalid[i]));
	assert_ruling("buy admitted", "GET /buy?sku=7", .headers = "Sku: +007\r\n");
	assert_ruling("buy admitted", "GET /buy?sku=-42");
}

static void items_narrow_a_route(void **state)
{
	(void)state;
	open_sale(
		"routes: ["
		"{name: hot, path: /buy, item: 'query:sku', item_format: integer, items: ['042']},"
		"{name: warm, path: /buy, item: 'query:sku', items: ['7', '8']}]");
	sell_out("9");
	assert_ruling("hot admitted", "GET /buy?sku=42");
	assert_ruling("hot admitted", "GET /buy?sku=%2B42");
	assert_ruling("warm admitted", "GET /buy?sku=8");
	assert_ruling("unmatched admitted", "GET /buy?sku=9");
	assert_ruling("unmatched admitted", "GET /buy");
	assert_ruling("hot invalid", "GET /buy?sku=9&sku=42");
	assert_ruling("hot invalid", "GET /buy?sku=42abc");
}

static void the_choice_of_route_waits_for_an_item_in_the_body(void **state)
{
	(void)state;
	open_sale("limits: [{per: route, rate: 1/h}, {per: ip, rate: 1/min, burst: 2}], routes: ["
		  "{name: hot, path: /buy, item: 'form:sku', items: ['42']},"
		  "{name: rest, path: /buy}]");
	assert_ruling("hot admitted", "POST /buy", .headers = FORM, .body = "sku=42");
	assert_ruling("hot needs_body", "POST /buy", .headers = FORM, .body = "sku=7",
		      .body_is_late = true);
	assert_ruling("rest admitted", "POST /buy", .headers = FORM, .body = "sku=7");
	assert_ruling("hot rate_limited 60", "POST /buy", .headers = FORM, .body = "sku=7",
		      .body_is_late = true);
}

static void a_body_is_awaited_only_when_it_can_matter(void **state)
{
	(void)state;
	open_sale("user: 'json:uid', routes: ["
		  "{name: buy, path: /buy, item: ['query:sku', 'json:sku']},"
		  "{name: pay, path: /pay, limits: [{per: user, rate: 1/s}]}]");
	sell_out("42");
	assert_ruling("buy needs_body", "POST /buy?sku=7", .headers = JSON, .body = "{}",
		      .body_is_late = true);
	assert_ruling("pay needs_body", "POST /pay", .headers = JSON, .body = "{}",
		      .body_is_late = true);
	assert_ruling("buy sold_out", "POST /buy?sku=42", .headers = JSON, .body = "{}",
		      .body_is_late = true);
	assert_ruling("buy admitted", "POST /buy?sku=7", .headers = FORM, .body = "a=1",
		      .body_is_late = true);
	assert_ruling("buy invalid", "POST /buy", .headers = JSON, .body_is_late = true);
	assert_ruling("unmatched admitted", "POST /upload", .headers = JSON, .body = "{}",
		      .body_is_late = true);
}

#define TEXT "Content-Type: Text/Plain;charset=UTF-8\r\n"
#define BINARY "Content-Type: application/octet-stream\r\n"
#define QUERY_OR_BODY \
	"routes: [{name: buy, path: /buy, item: ['query:sku', 'json:sku', 'form:sku']}]"

static void an_untyped_body_cannot_name_another_item(void **state)
{
	static const char *const bodies[] = {
		"{\"sku\":42}",
		"\xef\xbb\xbf\n {\"\\u0053ku\": \"42\"}",
		"{\"sku\":42} and more",
		"{\"a\":NaN,\"sku\":42}",
		"sku=42",
		"a=1&%73ku=42\n",
	};

	(void)state;
	open_sale(QUERY_OR_BODY);
	for (size_t i = 0; i < ARRAY_LENGTH(bodies); i++) {
		assert_ruling("buy invalid", "POST /buy?sku=1", .body = bodies[i]);
		assert_ruling("buy invalid", "POST /buy?sku=1", .headers = TEXT, .body = bodies[i]);
	}
	assert_ruling("buy needs_body", "POST /buy?sku=1", .body = "sku=42", .body_is_late = true);
	assert_ruling("buy invalid", "POST /buy", .headers = TEXT, .body = "{\"sku\":1}");
}

static void an_upload_beside_an_item_in_the_query_is_admitted(void **state)
{
	static const char *const texts[] = {
		"{\"sku\":1}",          "sku=1",       "{\\rtf1 sku 42}",
		"GET /?a&sku=42&b 200", "\x89PNG\r\n", "{\"link\":\"/?a&sku=42\"}",
	};
	static char large[65536 + 2];

	(void)state;
	open_sale(QUERY_OR_BODY);
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		assert_ruling("buy admitted", "POST /buy?sku=1", .headers = TEXT, .body = texts[i]);
	assert_ruling("buy admitted", "POST /buy?sku=1", .headers = BINARY, .body = "abc",
		      .body_is_late = true);
	memset(large, 'a', sizeof(large) - 1);
	assert_ruling("buy admitted", "POST /buy?sku=1", .headers = TEXT, .body = large,
		      .body_is_late = true);
	assert_ruling("buy needs_body", "POST /buy?sku=1", .headers = TEXT, .body = large + 1,
		      .body_is_late = true);
}

static void an_unread_body_cannot_carry_an_item_past_its_route(void **state)
{
	(void)state;
	open_sale("routes: [{name: json, path: /buy, item: ['json:sku', 'query:sku'], items: 42},"
		  " {name: form, path: /buy, item: 'form:sku', items: 42},"
		  " {name: rest, path: /buy, methods: PUT}]");
	assert_ruling("unmatched invalid", "POST /buy", .headers = TEXT, .body = "{\"sku\":42}");
	assert_ruling("unmatched invalid", "POST /buy", .headers = FORM, .body = "{\"sku\":42}");
	assert_ruling("rest invalid", "PUT /buy", .headers = BINARY, .body = "{\"sku\":42}");
	assert_ruling("json invalid", "POST /buy?sku=7", .body = "{\"sku\":42}");
	assert_ruling("form admitted", "POST /buy", .headers = FORM, .body = "sku=42");
	assert_ruling("unmatched admitted", "POST /buy", .headers = FORM, .body = "sku=7");
	assert_ruling("unmatched admitted", "POST /buy", .headers = JSON, .body = "{\"sku\":7}");
	assert_ruling("rest admitted", "PUT /buy?sku=7", .headers = BINARY, .body = "abc");
	assert_ruling("unmatched admitted", "GET /buy");
}

static void refusals_rank_blacklist_invalid_sold_out_limits(void **state)
{
	(void)state;
	open_sale("user: 'query:uid', routes: ["
		  "{name: buy, path: '/buy/{item}', limits: [{per: user, rate: 1/s}]},"
		  "{name: page, path: '/page/{item}', sold_out: ignore}]");
	assert_ruling("buy admitted", "GET /buy/42?uid=a");
	assert_ruling("buy rate_limited 1", "GET /buy/42?uid=a");
	sell_out("42");
	assert_ruling("page admitted", "GET /page/42");
	assert_ruling("buy sold_out", "GET /buy/42?uid=a");
	assert_ruling("buy invalid", "GET /buy/42?uid=a&uid=b");
	edit_prefix(sale.lists, LIST_BLACKLIST, LIST_ADD, TEST_CLIENT);
	assert_ruling("buy blacklisted", "GET /buy/42?uid=a&uid=b");
	assert_ruling("unmatched blacklisted", "GET /%00");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SALE_TEST(the_first_matching_route_wins),
		SALE_TEST(a_pattern_is_read_as_a_path_is),
		SALE_TEST(no_spelling_of_a_path_gets_past_its_rule),
		SALE_TEST(a_path_that_a_url_parser_takes_to_another_route_is_invalid),
		SALE_TEST(doubled_slashes_keep_their_route_beside_the_root_and_a_catch_all),
		SALE_TEST(an_item_with_a_disputed_separator_inside_is_invalid),
		SALE_TEST(methods_are_understood_as_backends_do),
		SALE_TEST(hosts_match_in_any_case_and_on_any_port),
		SALE_TEST(every_source_of_the_item_must_agree),
		SALE_TEST(a_missing_empty_or_overlong_item_is_invalid),
		SALE_TEST(an_integer_item_has_one_spelling),
		SALE_TEST(items_narrow_a_route),
		SALE_TEST(the_choice_of_route_waits_for_an_item_in_the_body),
		SALE_TEST(a_body_is_awaited_only_when_it_can_matter),
		SALE_TEST(an_untyped_body_cannot_name_another_item),
		SALE_TEST(an_upload_beside_an_item_in_the_query_is_admitted),
		SALE_TEST(an_unread_body_cannot_carry_an_item_past_its_route),
		SALE_TEST(refusals_rank_blacklist_invalid_sold_out_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
