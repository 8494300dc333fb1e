/* `token`. The judge's Unix time starts at 1000. */
#include <ctype.h>
#include <stdio.h>

#include "admit/admission.h"
#include "fixture.h"
#include "pool/places.h"
#include "shop.h"

#define STEPS(demand, rules)                                                                \
	"user: cookie:uid, routes: [{path: '/cart/{item}', token: {issue: {step: pay, in: " \
	"'header:St', ttl: 30s}}},"                                                         \
	"{path: '/pay/{item}', token: {require: {step: pay, in: [query:st, form:st]" demand \
	"}}" rules "}]"
#define ONCE ", once: true"

/* Lasts until the next call. */
static const char *issued_to(const char *user, const char *line)
{
	static char text[TOKEN_MAX_TEXT_BYTES + 1];
	struct lcore *lcore = &sale.lcore;
	struct admission admission;

	admit_describe(sale.judge, lcore->workspace,
		       request_of((struct question){.line = line, .user = user}), lcore->now_ns,
		       &admission);

	struct token token =
		admit_mint_token(sale.judge, lcore->workspace, &admission, lcore->now_ns);
	text[token_format(&token, text).length] = '\0';
	return text;
}

#define assert_pays(expected, token) \
	assert_verdict(expected, text_of("GET /pay/1?st=%s", token), .user = "ann")

static void a_token_is_bound_to_its_user_item_step_and_time(void **state)
{
	(void)state;
	open_sale(STEPS("", ""));

	const char *token = issued_to("ann", "GET /cart/%31");
	assert_verdict("bad_token", "GET /pay/1", .user = "ann");
	assert_verdict("bad_token", text_of("GET /pay/1?st=%s", token), .user = "bob");
	assert_verdict("bad_token", text_of("GET /pay/1?st=%s", token));
	assert_verdict("bad_token", text_of("GET /pay/2?st=%s", token), .user = "ann");
	assert_pays("bad_token", shop_token(SECRET, "2000.n", "cart\nann\n1"));
	assert_pays("admitted", token);
	wait_ms(29999);
	assert_pays("admitted", token);
	wait_ms(1);
	assert_pays("bad_token", token);
	assert_reason("token", "the token for step pay in query:st, form:st has expired",
		      text_of("GET /pay/1?st=%s", token), .user = "ann");
}

static void the_shop_and_the_gateway_mint_the_same_tokens(void **state)
{
	char stamp[TOKEN_MAX_TEXT_BYTES + 1];

	(void)state;
	open_sale(STEPS("", ""));
	assert_pays("admitted", shop_token(SECRET, "1001.Any_nonce-9", "pay\nann\n1"));

	const char *token = issued_to("ann", "GET /cart/1");
	snprintf(stamp, sizeof(stamp), "%.*s", (int)(strrchr(token, '.') - token), token);
	assert_string_equal(token, shop_token(SECRET, stamp, "pay\nann\n1"));
}

static void no_changed_or_shortened_token_passes(void **state)
{
	char changed[128];

	(void)state;
	open_sale(STEPS("", ""));

	const char *token = issued_to("ann", "GET /cart/1");
	for (size_t i = 0; token[i]; i++) {
		snprintf(changed, sizeof(changed), "%s", token);
		changed[i] = token[i] == '7' ? '8' : '7';
		assert_pays("bad_token", changed);
		changed[i] = '\0';
		assert_pays("bad_token", changed);
	}
	assert_pays("bad_token", shop_token(SECRET, "1800000000000.n", "pay\nann\n1"));
	assert_verdict("bad_token",
		       text_of("GET /pay/b?st=%s", shop_token(SECRET, "2000.n", "pay\nann\na\nb")),
		       .user = "ann%0aa");
}

static void a_token_for_one_use_has_one_in_any_spelling_and_after_a_reload(void **state)
{
	char token[128];

	(void)state;
	open_sale(STEPS("", ""));
	reload_sale(STEPS(ONCE, ""));
	snprintf(token, sizeof(token), "%s", issued_to("ann", "GET /cart/1"));
	assert_pays("admitted", token);
	assert_pays("bad_token", token);
	reload_sale(STEPS(ONCE, ", name: renamed"));
	for (char *c = strrchr(token, '.'); *c; c++)
		*c = (char)toupper(*c);
	assert_reason("token", "the token for step pay in query:st, form:st has been used",
		      text_of("GET /pay/1?st=%s", token), .user = "ann");
	assert_pays("admitted", issued_to("ann", "GET /cart/1"));
}

static void another_box_takes_a_spent_token_once_and_only_until_it_expires(void **state)
{
	(void)state;
	open_sale(STEPS(ONCE, ""));

	const char *token = issued_to("ann", "GET /cart/1");
	assert_pays("admitted", token);
	restart_sale(STEPS(ONCE, ""));
	assert_pays("admitted", token);
	assert_pays("bad_token", token);
	wait_ms(30000);
	restart_sale(STEPS(ONCE, ""));
	assert_pays("bad_token", token);
}

static void only_an_admission_spends_a_token(void **state)
{
	(void)state;
	open_sale(STEPS(ONCE, ", limits: {per: user, rate: 1/5s}, stock: {factor: 1, window: 9s}"));
	sale.config->policy->pools[0].most_in_flight = 1;
	sale.config->policy->pools[0].queue_length = 1;
	set_stock("1", 1);
	assert_pays("admitted", issued_to("ann", "GET /cart/1"));

	const char *token = issued_to("ann", "GET /cart/1");
	assert_pays("rate_limited 5", token);
	wait_ms(5000);
	assert_pays("busy 4", token);
	wait_ms(4000);
	assert_true(places_take(judge_pools(sale.judge), 0));
	assert_true(
		rule_on(&sale.lcore, (struct question){.line = text_of("GET /pay/1?st=%s", token),
						       .user = "ann"})
			.must_wait);
	assert_true(places_join_queue(judge_pools(sale.judge), 0, 0));
	assert_pays("overloaded", token);
	places_leave_queue(judge_pools(sale.judge), 0);
	places_give_back(judge_pools(sale.judge), 0);
	assert_pays("admitted", token);
	assert_pays("bad_token", token);
}

static void a_token_may_come_in_the_body(void **state)
{
	char body[128];

	(void)state;
	open_sale(STEPS(ONCE, ""));
	snprintf(body, sizeof(body), "st=%s", issued_to("ann", "GET /cart/1"));
	assert_verdict("needs_body", "POST /pay/1", .user = "ann", .headers = FORM, .body = body,
		       .body_is_late = true);
	assert_verdict("invalid", "POST /pay/1?st=other", .user = "ann", .headers = FORM,
		       .body = body);
	assert_verdict("admitted", "POST /pay/1", .user = "ann", .headers = FORM, .body = body);
}

static void an_issuing_route_waits_for_a_user_in_the_body(void **state)
{
	(void)state;
	open_sale("user: form:uid, routes: [{path: /cart, token: {issue: {step: a, in: "
		  "'header:St'}}}]");
	assert_verdict("needs_body", "POST /cart", .headers = FORM, .body = "uid=7",
		       .body_is_late = true);
	assert_verdict("admitted", "POST /other", .headers = FORM, .body = "uid=7",
		       .body_is_late = true);
}

static void a_token_for_busy_times_is_neither_needed_nor_spent_in_others(void **state)
{
	(void)state;
	open_sale(STEPS(ONCE ", when: busy", ""));
	sale.config->policy->pools[0].most_in_flight = 4;

	const char *token = issued_to("ann", "GET /cart/1");
	assert_pays("admitted", "");
	assert_pays("admitted", token);
	for (int i = 0; i < 3; i++)
		assert_true(places_take(judge_pools(sale.judge), 0));
	assert_pays("bad_token", "");
	assert_pays("admitted", token);
	places_give_back(judge_pools(sale.judge), 0);
	assert_pays("admitted", "");
}

static void the_first_secret_signs_and_the_old_one_still_verifies(void **state)
{
	(void)state;
	sale.secrets = SPAN("the secret that is new\n" SECRET "\n");
	open_sale(STEPS("", ""));
	assert_pays("admitted", shop_token(SECRET, "2000.n", "pay\nann\n1"));

	const char *token = issued_to("ann", "GET /cart/1");
	sale.secrets = SPAN("the secret that is new\n");
	reload_sale(STEPS("", ""));
	assert_pays("admitted", token);
	assert_pays("bad_token", shop_token(SECRET, "2000.n", "pay\nann\n1"));
}

static enum reply_kind pay_with(int expiry_s, int nonce)
{
	const char *token = shop_token(SECRET, text_of("%d.%d", expiry_s, nonce), "pay\n\n1");
	struct ruling ruling =
		rule_on(&sale.lcore, (struct question){.line = text_of("GET /pay/1?st=%s", token)});

	return ruling.kind == RULING_ADMIT ? REPLY_COUNT : ruling.reply;
}

static void a_full_table_forgets_no_token_and_empties_as_they_expire(void **state)
{
	int spent = 0;

	(void)state;
	open_sale_with_buckets(STEPS(ONCE, ""), 16);
	while (spent < 1000 && pay_with(1010, spent) == REPLY_COUNT)
		spent++;
	assert_in_range(spent, 8, 100);
	assert_int_equal(sale.lcore.counters.events[EVENT_SPENT_TOKENS_FULL], 1);
	assert_int_equal(pay_with(2000, 0), REPLY_OVERLOADED);
	for (int i = 0; i < spent; i++)
		assert_int_equal(pay_with(1010, i), REPLY_BAD_TOKEN);
	wait_ms(11000);
	assert_int_equal(pay_with(2000, 0), REPLY_COUNT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SALE_TEST(a_token_is_bound_to_its_user_item_step_and_time),
		SALE_TEST(the_shop_and_the_gateway_mint_the_same_tokens),
		SALE_TEST(no_changed_or_shortened_token_passes),
		SALE_TEST(a_token_for_one_use_has_one_in_any_spelling_and_after_a_reload),
		SALE_TEST(another_box_takes_a_spent_token_once_and_only_until_it_expires),
		SALE_TEST(only_an_admission_spends_a_token),
		SALE_TEST(a_token_may_come_in_the_body),
		SALE_TEST(an_issuing_route_waits_for_a_user_in_the_body),
		SALE_TEST(a_token_for_busy_times_is_neither_needed_nor_spent_in_others),
		SALE_TEST(the_first_secret_signs_and_the_old_one_still_verifies),
		SALE_TEST(a_full_table_forgets_no_token_and_empties_as_they_expire),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
