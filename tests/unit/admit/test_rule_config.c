/* What `check` says of mistakes in a sale's rules. */
#include "admit/validate_rules.h"
#include "fixture.h"

#define ROUTE(rules) "routes: [{path: '/{item}', " rules "}]"
#define OPEN(window) ROUTE("open: {" window "}")
#define WITH_USER "user: cookie:uid, "

static void assert_refused(const char *rules, const char *expected)
{
	struct config_error error;

	if (compile_sale(rules, &error))
		fail_msg("accepted, in place of \"%s\"", expected);
	if (!strstr(error.message, expected) || !strstr(error.message, "; ") ||
	    strstr(error.message, "hunter2"))
		fail_msg("\"%s\" in place of \"%s\"", error.message, expected);
}

static void mistaken_rules_are_named_with_a_remedy(void **state)
{
	static const char *const cases[][2] = {
		{OPEN("from: '2027-01-01T10:00:00'"),
		 "open.from: \"2027-01-01T10:00:00\" could be in any"},
		{OPEN("from: '2027-02-30T10:00:00Z'"), "is not a date and time"},
		{OPEN("from: '2027-01-01'"), "is not a date and time"},
		{OPEN("from: '2027-01-01T10:60:00Z'"), "is not a date and time"},
		{OPEN("from: '2027-01-01T10:00:00+8'"), "is not a date and time"},
		{OPEN("from: '9999-01-01T10:00:00Z'"), "is not a date and time"},
		{OPEN("from: '2027-01-01T10:00Z', until: '2027-01-01T18:00+08:00'"),
		 "ends before it opens"},
		{OPEN("zone: UTC, from: '2027-01-01T10:00Z', days: mon"), "keep one pair"},
		{OPEN("times: '10:00-11:00'"), "by whose clock"},
		{OPEN("zone: UTC"), "has no time"},
		{OPEN("zone: Asia/Beijing, days: mon"), "no time zone is named"},
		{OPEN("zone: Asia, days: mon"), "no time zone is named"},
		{OPEN("zone: ../zoneinfo/UTC, days: mon"), "no time zone is named"},
		{OPEN("zone: UTC, days: [mo]"), "is not a day"},
		{OPEN("zone: UTC, days: []"), "the list is empty"},
		{OPEN("zone: UTC, times: '10:00\xe2\x80\x93"
		      "11:00'"),
		 "plain hyphen"},
		{OPEN("zone: UTC, times: '10:00-24:01'"), "is not a stretch"},
		{OPEN("zone: UTC, times: '10:00-10:00'"), "ends as it opens"},
		{ROUTE("require: user"), "nothing says who the user is"},
		{WITH_USER ROUTE("require: login"), "user, reservation, purchase_limit, a source"},
		{WITH_USER "routes: [{path: /, require: reservation}]", "the route has no item"},
		{ROUTE("require: {from: 'query:n', max: 5}"), "add format: integer"},
		{ROUTE("require: {from: 'query:n', format: integer, min: 6, max: 5}"), "swap them"},
		{ROUTE("require: 'body:n'"), "is not a source"},
		{ROUTE("lottery: {admit: 0.2}"), "is not a share"},
		{ROUTE("lottery: {admit: 101%}"), "is not a share"},
		{ROUTE("lottery: {admit: 5%, window: 10}"), "is not a duration"},
		{ROUTE("stock: {factor: 0}"), "is not a number"},
		{ROUTE("stock: {factor: 2}, sold_out: ignore"), "keep one of the two"},
		{ROUTE("token: {}"), "nothing is asked"},
		{ROUTE("token: {require: {step: 'a b', in: 'query:t'}}"), "is not a step"},
		{ROUTE("token: {issue: {step: a, in: 'query:t'}}"), "no part of a reply's head"},
		{ROUTE("token: {issue: {step: a, in: 'header:Content-Length'}}"), "the framing"},
		{"user: {from: 'cookie:a'}", "\"verify\" is missing"},
		{"user: {from: 'cookie:a', verify: signed, claim: sub}", "only a JWT has claims"},
		{"user: {from: 'cookie:a', verify: signed, issuer: a}", "only a JWT has claims"},
		{"user: {from: 'cookie:a', verify: jwt, audience: ''}", "empty"},
		{"user: {from: 'cookie:a', verify: jwt, secret_file: /absent}",
		 "cannot read /absent"},
		{"ban: {per: ip, after: 5, within: 1s, for: 1s}", "add a limit"},
		{"ban: {per: user, after: 5, within: 1s, for: 1s}", "nothing says who the user is"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_refused(cases[i][0], cases[i][1]);
}

static void rules_that_need_redis_or_a_secret_say_so(void **state)
{
	struct config_error error;

	(void)state;
	sale.top_keys = "";
	assert_refused(WITH_USER ROUTE("require: purchase_limit"), "add a redis section");
	assert_refused(ROUTE("stock: {factor: 2}"), "add stock_key");
	sale.top_keys = "redis: {url: 'unix:///unused', stock_key: '{item}:{slot}'}";
	assert_refused(ROUTE("stock: {factor: 2}"), "add `open`");
	assert_null(config_parse("ports: {device: nic, addresses: 198.18.0.1/24}\n"
				 "pools: {name: a, servers: '198.18.0.10:80'}\n"
				 "services: {name: a, pool: a, listen: '198.18.0.1:80', " ROUTE(
					 "lottery: {admit: 5%}") "}",
				 &error));
	assert_non_null(strstr(error.message, "this needs a secret; add secret_file"));
}

static void a_bad_secret_file_is_named_and_never_quoted(void **state)
{
	(void)state;
	sale.secrets = SPAN(" \r\n\n");
	assert_refused("", "is empty");
	sale.secrets = SPAN("\xff\xfeh\0u\0n\0");
	assert_refused("", "is UTF-16");
	sale.secrets = SPAN("hunter2\nhunter2\nhunter2\nhunter2\nhunter2\n");
	assert_refused("", "more than 4 secrets");
	sale.secrets = span_of(text_of("hunter2%01024d", 0));
	assert_refused("", "over 1024 bytes");
}

static void a_short_secret_and_a_token_that_cannot_pass_are_warned_of(void **state)
{
	(void)state;
	sale.secrets = SPAN("hunter2");
	open_sale("routes: [{path: /quiz, token: {issue: {step: a, in: 'header:T'}}},"
		  "{path: '/buy/{item}', token: {require: {step: a, in: 'header:T'}}}]");
	assert_int_equal(sale.config->warning_count, 2);
	assert_non_null(strstr(sale.config->warnings[0], "short enough to guess"));
	assert_null(strstr(sale.config->warnings[0], "hunter2"));
	assert_non_null(strstr(sale.config->warnings[1],
			       "only one of this route and \"/quiz\" has an item"));
}

#define assert_spoilt_by(field, value)                      \
	do {                                                \
		typeof(policy->field) good = policy->field; \
		policy->field = (value);                    \
		assert_false(validate_rules(policy));       \
		policy->field = good;                       \
	} while (0)

static void the_dataplane_takes_no_rule_that_points_outside_its_policy(void **state)
{
	(void)state;
	open_sale("user: {from: 'cookie:a', verify: jwt}, " ROUTE(
		"open: {zone: Europe/Paris, days: mon}, require: 'query:a',"
		"token: {require: {step: a, in: 'header:T'}}"));

	struct policy *policy = sale.config->policy;
	assert_spoilt_by(rules.secrets.count, POLICY_MAX_SECRETS + 1);
	assert_spoilt_by(rules.secrets.texts[0].offset, policy->text_length);
	assert_spoilt_by(rules.shift_count, 1);
	assert_spoilt_by(rules.windows[0].shifts.count, 0);
	assert_spoilt_by(rules.windows[0].until_s, INT64_MAX);
	assert_spoilt_by(rules.parameters[0].sources.first, policy->source_count);
	assert_spoilt_by(routes[0].rules.windows.count, 2);
	assert_spoilt_by(routes[0].rules.demand.step.length, UINT32_MAX);
	assert_spoilt_by(routes[0].rules.lottery.secret.length, UINT32_MAX);
	assert_spoilt_by(services[0].rules.audience.length, UINT32_MAX);
	assert_spoilt_by(services[0].rules.user_claim.length, 0);
	assert_true(validate_rules(policy));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SALE_TEST(mistaken_rules_are_named_with_a_remedy),
		SALE_TEST(rules_that_need_redis_or_a_secret_say_so),
		SALE_TEST(a_bad_secret_file_is_named_and_never_quoted),
		SALE_TEST(a_short_secret_and_a_token_that_cannot_pass_are_warned_of),
		SALE_TEST(the_dataplane_takes_no_rule_that_points_outside_its_policy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
