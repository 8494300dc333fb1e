/* Dry runs, and the reasons that the judge gives. */
#include <stdio.h>

#include "admit/explain.h"
#include "fixture.h"

#define BUY "{name: buy, path: '/buy/{item}'"
#define GET(path, headers) "GET " path " HTTP/1.1\r\nHost: shop\r\n" headers "\r\n"

/* "VERDICT", or "admitted, not VERDICT". */
static const char *fate_of(struct question question)
{
	struct ruling ruling = rule_on(&sale.lcore, question);

	if (ruling.would_be == VERDICT_ADMITTED)
		return strchr(describe(ruling), ' ') + 1;
	assert_int_equal(ruling.kind, RULING_ADMIT);
	return text_of("admitted, not %s", verdict_names[ruling.would_be]);
}

#define assert_fate(expected, ...) \
	assert_string_equal(fate_of((struct question){.line = __VA_ARGS__}), expected)

static void a_dry_service_admits_all_and_names_what_it_would_have_said(void **state)
{
	(void)state;
	open_sale("dry_run: true, routes: [" BUY ", item_format: integer,"
		  "limits: [{per: ip, rate: 1/s}]}]");
	sell_out("9");
	edit_prefix(sale.lists, LIST_BLACKLIST, LIST_ADD, "198.19.0.0/24");
	assert_fate("admitted, not blacklisted", "GET /buy/1", .from = "198.19.0.7");
	assert_fate("admitted, not sold_out", "GET /buy/9");
	assert_fate("admitted, not invalid", "GET /buy/x");
	assert_fate("admitted", "GET /buy/1");
	for (int i = 0; i < 5; i++)
		assert_fate("admitted, not rate_limited", "GET /buy/1");
	sale.lcore.now_ns += NS_PER_S;
	assert_fate("admitted", "GET /buy/1");
}

static void a_dry_limit_refuses_nobody_and_leaves_the_others_exact(void **state)
{
	(void)state;
	open_sale("limits: [{per: ip, rate: 1/h, dry_run: true}, {per: ip, rate: 1/s, burst: 3}]");
	assert_fate("admitted", "GET /");
	assert_fate("admitted, not rate_limited", "GET /");
	assert_fate("admitted, not rate_limited", "GET /");
	assert_fate("rate_limited 1", "GET /");
}

static void a_refusal_spends_no_token_of_a_dry_limit(void **state)
{
	(void)state;
	open_sale("limits: [{per: ip, rate: 1/h, burst: 2, dry_run: true}, {per: ip, rate: 1/s}]");
	assert_int_equal(ADMITTED_OF(9, "GET /"), 1);
	sale.lcore.now_ns += NS_PER_S;
	assert_fate("admitted", "GET /", .only_checks = true);
	assert_fate("admitted", "GET /");
}

static void a_dry_limit_s_key_makes_no_request_invalid(void **state)
{
	(void)state;
	open_sale("routes: [" BUY
		  ", limits: [{per: [query:u, form:u], rate: 1/h, dry_run: true}]}]");
	sell_out("9");
	assert_fate("admitted, not invalid", "GET /buy/1?u=1&u=2");
	assert_fate("sold_out", "GET /buy/9?u=1&u=2");
	assert_fate("needs_body", "POST /buy/1", .headers = FORM, .body = "u=1",
		    .body_is_late = true);
	assert_fate("admitted", "POST /buy/1", .headers = FORM, .body = "u=1");
	assert_fate("admitted, not rate_limited", "POST /buy/1", .headers = FORM, .body = "u=1");
}

static void a_dry_limit_leaves_room_for_the_buckets_of_others(void **state)
{
	(void)state;
	open_sale_with_buckets(
		"user: cookie:uid, routes: [" BUY ", limits: [{per: user, rate: 1/h}]},"
		"{name: page, path: /page, limits: [{per: user, rate: 1/h, dry_run: true}]}]",
		16);
	for (unsigned user = 0; user < 1000; user++)
		assert_int_equal(ADMITTED_OF(1, "GET /page", .user = text_of("%u", user)), 1);
	for (unsigned user = 0; user < 16; user++)
		assert_int_equal(ADMITTED_OF(3, "GET /buy/1", .user = text_of("%u", user)), 1);
}

static struct explanation told;

/* Returns a line for each finding that does not pass. */
static const char *explain(const char *from, const char *request)
{
	static char objections[4096];
	const struct policy *policy = sale.config->policy;
	struct explain_question question = {.has_client = from != NULL};
	char *end = objections;

	if (from)
		question.client = address_of(from);
	SHORT_TEXT_SET(question.service, policy_span(policy, policy->services[0].name));
	admit_explain(sale.judge, sale.lcore.workspace, &question, span_of(request),
		      sale.lcore.now_ns, &told);
	assert_true(told.knows_service);
	*end = '\0';
	for (const struct finding *f = told.findings; f < told.findings + told.finding_count; f++)
		if (f->outcome != FINDING_PASSES)
			end += sprintf(end, "%s%s: %s\n",
				       f->outcome == FINDING_REFUSES ? "" : "dry ", f->rule,
				       f->reason);
	return objections;
}

static void explaining_spends_nothing_and_names_the_empty_limit(void **state)
{
	(void)state;
	open_sale("user: cookie:uid, limits: [{per: ip, rate: 200/s}], routes: [" BUY
		  ", limits: [{per: item, rate: 9/s}, {per: [user, item], rate: 1/5s}]}]");
	for (int i = 0; i < 3; i++)
		assert_string_equal(explain(TEST_CLIENT, GET("/buy/1", "Cookie: uid=7\r\n")), "");
	assert_int_equal(told.decision.verdict, VERDICT_ADMITTED);
	assert_fate("admitted", "GET /buy/1", .user = "7");
	sale.lcore.now_ns += 1500 * NS_PER_MS;
	assert_string_equal(explain(NULL, GET("/BUY/%31", "Cookie: uid=7\r\n")),
			    "limit: limit 2 of the route (per user, item; rate 1/5s; burst 1): "
			    "has no token for 3.500 s\n");
	assert_int_equal(told.decision.verdict, VERDICT_RATE_LIMITED);
	assert_int_equal(told.retry_after_s, 4);
	assert_true(span_equal(SHORT_TEXT_SPAN(told.decision.item), SPAN("1")));
}

static void every_refusal_has_a_finding_that_agrees(void **state)
{
	static const struct {
		const char *request, *reason;
		enum reply_kind reply;
	} cases[] = {
		{GET("/buy/9", ""), "sold_out: the item is marked", REPLY_SOLD_OUT},
		{GET("/order", ""), "item: no item is found in query:sku, form:sku", REPLY_INVALID},
		{GET("/order?sku=1&sku=2", ""), "item: the item in query:sku", REPLY_INVALID},
		{GET("/buy/%zz", ""), "path: ", REPLY_INVALID},
		{GET("/?u=1&u=2", ""), "limit: limit 1 of the service (per query:u", REPLY_INVALID},
		{GET("/", "Bad Name: 1\r\n"), "syntax: ", REPLY_INVALID},
		{GET("/order", FORM "Content-Length: 70000\r\n"), "size: ", REPLY_BODY_TOO_LARGE},
		{GET("/order", FORM "Content-Length: 5\r\n") "sku=9", "sold_out: ", REPLY_SOLD_OUT},
	};

	(void)state;
	open_sale("limits: [{per: query:u, rate: 9/s}], routes: [" BUY "},"
		  "{name: order, path: /order, item: [query:sku, form:sku]}]");
	sell_out("9");
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		const char *objections = explain(TEST_CLIENT, cases[i].request);

		assert_string_equal(text_of("%.*s", (int)strlen(cases[i].reason), objections),
				    cases[i].reason);
		assert_int_equal(told.reply, cases[i].reply);
		assert_int_equal(told.decision.verdict, reply_descriptions[told.reply].verdict);
	}
}

static void a_listed_client_is_dropped_unless_a_proxy_speaks_for_it(void **state)
{
	const char *listed = "blacklist: 198.19.0.7 is on the blacklist\n";

	(void)state;
	open_sale("trusted_proxies: 198.19.9.9");
	edit_prefix(sale.lists, LIST_BLACKLIST, LIST_ADD, "0.0.0.0/0");
	assert_string_equal(explain("198.19.0.7", GET("/", "")), listed);
	assert_true(told.is_dropped);
	assert_string_equal(explain("198.19.9.9", GET("/", "X-Forwarded-For: 198.19.0.7\r\n")),
			    listed);
	assert_false(told.is_dropped);
	assert_int_equal(told.decision.verdict, VERDICT_BLACKLISTED);
	assert_string_equal(explain(NULL, GET("/", "")), "");
}

static void a_dry_run_is_explained_as_an_admission(void **state)
{
	(void)state;
	open_sale("dry_run: true");
	edit_prefix(sale.lists, LIST_BLACKLIST, LIST_ADD, "198.19.0.7");
	assert_string_equal(explain("198.19.0.7", GET("/", "")),
			    "dry blacklist: 198.19.0.7 is on the blacklist\n");
	assert_false(told.is_dropped);
	assert_int_equal(told.decision.verdict, VERDICT_ADMITTED);
	assert_int_equal(told.decision.would_be, VERDICT_BLACKLISTED);
}

static void a_route_with_the_right_path_says_what_kept_the_request_out(void **state)
{
	(void)state;
	open_sale("routes: [" BUY ", methods: POST}, {name: far, path: /far},"
		  "{name: app, path: '/buy/*', hosts: app.example},"
		  "{name: hot, path: '/buy/{item}', items: [7]}]");
	explain(NULL, GET("/buy/1", ""));
	assert_int_equal(told.finding_count, 5);
	assert_string_equal(told.findings[0].reason,
			    "buy has this path, but its `methods` leave the request out");
	assert_non_null(strstr(told.findings[1].reason, "app has this path, but its `hosts`"));
	assert_non_null(strstr(told.findings[2].reason, "hot has this path, but its `items`"));
	assert_string_equal(told.findings[3].reason, "no route matches");
	assert_string_equal(told.findings[4].reason, "pool shop has room");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SALE_TEST(a_dry_service_admits_all_and_names_what_it_would_have_said),
		SALE_TEST(a_dry_limit_refuses_nobody_and_leaves_the_others_exact),
		SALE_TEST(a_refusal_spends_no_token_of_a_dry_limit),
		SALE_TEST(a_dry_limit_s_key_makes_no_request_invalid),
		SALE_TEST(a_dry_limit_leaves_room_for_the_buckets_of_others),
		SALE_TEST(explaining_spends_nothing_and_names_the_empty_limit),
		SALE_TEST(every_refusal_has_a_finding_that_agrees),
		SALE_TEST(a_listed_client_is_dropped_unless_a_proxy_speaks_for_it),
		SALE_TEST(a_dry_run_is_explained_as_an_admission),
		SALE_TEST(a_route_with_the_right_path_says_what_kept_the_request_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
