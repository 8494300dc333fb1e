/* Signed users and JWTs, and the secrets behind them. */
#include <stdio.h>

#include "admit/admission.h"
#include "fixture.h"
#include "shop.h"

#define NEEDS_USER "routes: [{name: buy, path: /buy, require: user}]"
#define SIGNED "user: {from: cookie:uid, verify: signed}, "
#define JWT "user: {from: [cookie:uid, header:Authorization], verify: jwt}, "
#define HS256 "{\"alg\":\"HS256\",\"typ\":\"JWT\"}"
#define ANN "{\"sub\":\"ann\"}"

/* The user that the backend would be told of, or else the verdict. */
static const char *user_of(struct question question)
{
	struct admission admission;

	question.line = "GET /buy";

	const char *verdict = verdict_on(question);
	if (strcmp(verdict, "admitted") != 0)
		return verdict;
	admit_describe(sale.judge, sale.lcore.workspace, request_of(question), sale.lcore.now_ns,
		       &admission);
	assert_true(admission.user_is_verified);
	return text_of("%.*s", (int)admission.user.length, admission.user.data);
}

#define assert_user(expected, cookie) \
	assert_string_equal(user_of((struct question){.user = (cookie)}), expected)

static void a_signed_user_passes_until_its_expiry(void **state)
{
	const char *cookie = shop_signed_user(SECRET, "ann.lee@shop.example", "2000");

	(void)state;
	open_sale(SIGNED NEEDS_USER);
	set_unix_time(1999);
	assert_user("ann.lee@shop.example", cookie);
	wait_ms(1000);
	assert_user("login_required", cookie);
	assert_reason("user", "the signed user in cookie:uid has expired", "GET /buy",
		      .user = cookie);
	assert_user("login_required", shop_signed_user(SECRET, "ann", "1800000000000"));
	assert_user("login_required", shop_signed_user("another secret", "ann", "9000"));
	assert_user("login_required", "ann");
	assert_user("login_required", NULL);
}

static void assert_every_change_spoils(const char *good)
{
	char changed[256];

	assert_user("ann", good);
	for (size_t i = 0; good[i]; i++) {
		snprintf(changed, sizeof(changed), "%s", good);
		changed[i] = good[i] == '7' ? '8' : '7';
		assert_user("login_required", changed);
		changed[i] = '\0';
		assert_user("login_required", changed);
	}
}

static void no_changed_or_shortened_proof_passes(void **state)
{
	(void)state;
	open_sale(SIGNED NEEDS_USER);
	assert_every_change_spoils(shop_signed_user(SECRET, "ann", "9000"));
	reload_sale(JWT NEEDS_USER);
	assert_every_change_spoils(shop_jwt(SECRET, HS256, ANN));
}

static void a_jwt_names_its_user_in_a_cookie_or_as_a_bearer(void **state)
{
	char header[256];

	(void)state;
	open_sale(JWT NEEDS_USER);
	assert_user("42",
		    shop_jwt(SECRET, HS256, "{\"aud\":[\"a\"],\"x\":{\"sub\":1},\"sub\":42}"));
	assert_user("\xe6\x9d\x8e", shop_jwt(SECRET, HS256, "{\"sub\":\"\\u674e\"}"));
	snprintf(header, sizeof(header), "Authorization: bearer %s\r\n",
		 shop_jwt(SECRET, HS256, ANN));
	assert_string_equal(user_of((struct question){.headers = header}), "ann");
	assert_verdict("invalid", "GET /buy", .headers = header, .user = "other");
	reload_sale("user: {from: cookie:uid, verify: jwt, claim: user.id}, " NEEDS_USER);
	assert_user("7", shop_jwt(SECRET, HS256, "{\"sub\":\"ann\",\"user\":{\"id\":7}}"));
}

static void a_jwt_s_header_cannot_choose_the_algorithm(void **state)
{
	static const char *const headers[] = {
		"{\"alg\":\"none\"}",
		"{\"alg\":\"RS256\"}",
		"{\"alg\":\"HS512\"}",
		"{\"alg\":\"hs256\"}",
		"{}",
		"HS256",
		"{\"alg\":\"HS256\",\"alg\":\"none\"}",
		"{\"alg\":\"HS256\",\"crit\":[\"b64\"]}",
	};
	char bare[256];

	(void)state;
	open_sale(JWT NEEDS_USER);
	for (size_t i = 0; i < ARRAY_LENGTH(headers); i++) {
		snprintf(bare, sizeof(bare), "%s", shop_jwt(SECRET, headers[i], ANN));
		assert_user("login_required", bare);
		strrchr(bare, '.')[1] = '\0';
		assert_user("login_required", bare);
	}
}

static void a_jwt_holds_from_nbf_until_exp(void **state)
{
	const char *jwt = shop_jwt(SECRET, HS256, "{\"sub\":\"ann\",\"nbf\":2000,\"exp\":2010.5}");

	(void)state;
	open_sale(JWT NEEDS_USER);
	set_unix_time(1999);
	assert_user("login_required", jwt);
	assert_reason("user", "the JWT in cookie:uid, header:Authorization is not valid yet",
		      "GET /buy", .user = jwt);
	wait_ms(1000);
	assert_user("ann", jwt);
	wait_ms(9999);
	assert_user("ann", jwt);
	wait_ms(1001);
	assert_user("login_required", jwt);
}

static void claims_that_are_unclear_or_unfit_for_a_header_name_nobody(void **state)
{
	static const char *const claims[] = {
		"{}",
		"[]",
		"{\"sub\":\"\"}",
		"{\"sub\":null}",
		"{\"sub\":[\"ann\"]}",
		"{\"sub\":\"ann\"",
		"{\"sub\":\"ann\",\"sub\":\"bob\"}",
		"{\"sub\":\"ann\\r\\nX-Admin: 1\"}",
		"{\"sub\":\"ann\\u0000\"}",
		"{\"sub\":\" ann\"}",
		"{\"sub\":\"ann\",\"exp\":\"never\"}",
		"{\"sub\":\"ann\",\"exp\":-1}",
		"{\"sub\":\"ann\",\"exp\":[9000]}",
		"{\"sub\":\"ann\",\"\\u0065xp\":1}",
		"{\"sub\":\"ann\",\"nbf\":1.5e9}",
	};

	(void)state;
	open_sale(JWT NEEDS_USER);
	for (size_t i = 0; i < ARRAY_LENGTH(claims); i++)
		assert_user("login_required", shop_jwt(SECRET, HS256, claims[i]));
	assert_verdict("admitted", "GET /buy",
		       .user = shop_jwt(SECRET, HS256, text_of("{\"sub\":\"%0255d\"}", 1)));
	assert_user("login_required", shop_jwt(SECRET, HS256, text_of("{\"sub\":\"%0256d\"}", 1)));
}

static void a_jwt_may_have_to_name_its_issuer_and_audience(void **state)
{
	static const char *const cases[][2] = {
		{"ann", "\"iss\":\"a/b\",\"aud\":\"shop\""},
		{"ann", "\"iss\":\"a\\/b\",\"aud\":[\"bank\", \"sh\\u006fp\", \"mail\"]"},
		{"login_required", "\"iss\":\"a/b\""},
		{"login_required", "\"aud\":\"shop\""},
		{"login_required", "\"iss\":\"a/B\",\"aud\":\"shop\""},
		{"login_required", "\"iss\":[\"a/b\"],\"aud\":\"shop\""},
		{"login_required", "\"iss\":\"a/b\",\"aud\":\"shops\""},
		{"login_required", "\"iss\":\"a/b\",\"aud\":[]"},
		{"login_required", "\"iss\":\"a/b\",\"aud\":[[\"shop\"]]"},
		{"login_required", "\"iss\":\"a/b\",\"aud\":{\"aud\":\"shop\"}"},
		{"login_required", "\"iss\":\"a/b\",\"aud\":[\"bank\"],\"roles\":[\"shop\"]"},
		{"login_required", "\"iss\":\"a/b\",\"aud\":\"bank\",\"aud\":\"shop\""},
		{"login_required", "\"iss\":\"a/b\",\"x\":{\"aud\":[\"shop\"]}"},
	};

	(void)state;
	open_sale(
		"user: {from: cookie:uid, verify: jwt, issuer: a/b, audience: shop}, " NEEDS_USER);
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		const char *claims = text_of("{\"sub\":\"ann\",%s}", cases[i][1]);

		assert_user(cases[i][0], shop_jwt(SECRET, HS256, claims));
	}
}

static void a_proof_of_a_blocked_user_outranks_a_sold_out_item(void **state)
{
	(void)state;
	open_sale(SIGNED "routes: [{path: '/{item}'}]");
	sell_out("1");
	lists_edit_item(sale.lists, LIST_BLOCKED_USERS, LIST_ADD, SPAN("a.bot"));
	assert_verdict("blacklisted", "GET /1", .user = shop_signed_user(SECRET, "a.bot", "9000"));
	assert_verdict("sold_out", "GET /1", .user = shop_signed_user("forged", "a.bot", "9000"));
	reload_sale(JWT "routes: [{path: '/{item}'}]");
	assert_verdict("blacklisted", "GET /1",
		       .user = shop_jwt(SECRET, HS256, "{\"sub\":\"a.bot\"}"));
	assert_verdict("sold_out", "GET /1", .user = shop_jwt(SECRET, HS256, ANN));
}

static void a_user_has_one_bucket_and_invented_ones_share_their_address_s(void **state)
{
	(void)state;
	open_sale(SIGNED "limits: {per: user, rate: 1/min}");
	assert_verdict("admitted", "GET /", .user = shop_signed_user(SECRET, "ann", "9000"));
	assert_verdict("rate_limited 60", "GET /", .user = shop_signed_user(SECRET, "ann", "9001"),
		       .from = "198.18.0.51");
	assert_verdict("admitted", "GET /", .user = "bot1");
	assert_verdict("rate_limited 60", "GET /", .user = "bot2");
	assert_verdict("admitted", "GET /", .user = shop_signed_user(SECRET, "bob", "9000"));
}

static void every_line_of_a_secret_file_verifies_however_it_was_saved(void **state)
{
	char long_secret[101];

	(void)state;
	snprintf(long_secret, sizeof(long_secret), "%0100d", 7);
	sale.secrets = span_of(text_of("\xef\xbb\xbf"
				       "cl\xc3\xa9 nouvelle et longue \r\n\r\n%s\r\n" SECRET,
				       long_secret));
	open_sale(SIGNED NEEDS_USER);
	assert_user("ann", shop_signed_user("cl\xc3\xa9 nouvelle et longue", "ann", "9000"));
	assert_user("ann", shop_signed_user(long_secret, "ann", "9000"));
	assert_user("ann", shop_signed_user(SECRET, "ann", "9000"));
	sale.secrets = span_of(long_secret);
	reload_sale(SIGNED NEEDS_USER);
	assert_user("login_required", shop_signed_user(SECRET, "ann", "9000"));
}

static void a_file_of_random_bytes_is_one_secret(void **state)
{
	const char *secret = "\x9c\x01 random\nbytes\r\n\xf0\x20\n";

	(void)state;
	sale.secrets = span_of(secret);
	open_sale(SIGNED NEEDS_USER);
	assert_user("ann", shop_signed_user(secret, "ann", "9000"));
	assert_user("login_required", shop_signed_user("bytes", "ann", "9000"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SALE_TEST(a_signed_user_passes_until_its_expiry),
		SALE_TEST(no_changed_or_shortened_proof_passes),
		SALE_TEST(a_jwt_names_its_user_in_a_cookie_or_as_a_bearer),
		SALE_TEST(a_jwt_s_header_cannot_choose_the_algorithm),
		SALE_TEST(a_jwt_holds_from_nbf_until_exp),
		SALE_TEST(claims_that_are_unclear_or_unfit_for_a_header_name_nobody),
		SALE_TEST(a_jwt_may_have_to_name_its_issuer_and_audience),
		SALE_TEST(a_proof_of_a_blocked_user_outranks_a_sold_out_item),
		SALE_TEST(a_user_has_one_bucket_and_invented_ones_share_their_address_s),
		SALE_TEST(every_line_of_a_secret_file_verifies_however_it_was_saved),
		SALE_TEST(a_file_of_random_bytes_is_one_secret),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
