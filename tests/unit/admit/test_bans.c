/* When a service's `ban` asks for one. What becomes of it is the control plane's matter. */
#include "fixture.h"
#include "shop.h"

#define BAN(per) "ban: {per: " per ", after: 3, within: 10s, for: 5min}"
#define BY_ADDRESS "limits: {per: ip, rate: 1/h}, " BAN("ip")

/* The one ban that waits, or "". */
static const char *banned(void)
{
	char text[ADDRESS_TEXT_BYTES];
	struct ban ban;

	if (!lists_take_ban(sale.lists, &ban))
		return "";
	assert_false(lists_take_ban(sale.lists, &(struct ban){0}));
	assert_int_equal(ban.duration_ms, 300000);
	if (ban.user_length)
		return text_of("user %.*s", ban.user_length, ban.user);
	return text_of("%s", prefix_format(&ban.prefix, text));
}

static void nobody_is_banned_unless_the_service_says_so(void **state)
{
	(void)state;
	open_sale("limits: {per: ip, rate: 1/h}");
	assert_int_equal(ADMITTED_OF(1000, "GET /"), 1);
	assert_string_equal(banned(), "");
	reload_sale("dry_run: true, " BY_ADDRESS);
	assert_int_equal(ADMITTED_OF(1000, "GET /"), 1000);
	assert_string_equal(banned(), "");
}

static void the_third_refusal_in_a_period_bans_once(void **state)
{
	(void)state;
	open_sale(BY_ADDRESS);
	ADMITTED_OF(3, "GET /");
	wait_ms(10000);
	ADMITTED_OF(2, "GET /");
	assert_reason("ban", "refusals by its own limits until this address is banned: 1", "GET /");
	reload_sale(BY_ADDRESS);
	wait_ms(9999);
	assert_string_equal(banned(), "");
	ADMITTED_OF(1, "GET /");
	assert_string_equal(banned(), TEST_CLIENT);
	ADMITTED_OF(100, "GET /");
	assert_string_equal(banned(), "");
	assert_int_equal(sale.lcore.counters.events[EVENT_BANS_DECIDED], 1);
}

static void an_ipv6_client_answers_with_its_64(void **state)
{
	(void)state;
	open_sale(BY_ADDRESS);
	for (int i = 1; i <= 4; i++)
		ADMITTED_OF(1, "GET /", .from = text_of("2001:db8:5::%d", i));
	assert_string_equal(banned(), "2001:db8:5::/64");
}

static void a_user_is_banned_only_on_its_own_proof(void **state)
{
	(void)state;
	open_sale("user: {from: cookie:uid, verify: signed}, limits: {per: user, rate: 1/h}, " BAN(
		"user"));
	ADMITTED_OF(4, "GET /", .user = shop_signed_user(SECRET, "bot", "9000"));
	assert_string_equal(banned(), "user bot");
	ADMITTED_OF(4, "GET /", .user = shop_signed_user("a guess", "ann", "9000"));
	assert_string_equal(banned(), TEST_CLIENT);
}

static void refusals_that_a_whole_crowd_gets_ban_nobody(void **state)
{
	(void)state;
	open_sale("routes: [{path: '/{item}', limits: [{per: ip, rate: 100/s}, {per: item, rate: "
		  "1/h}]}], " BAN("ip"));
	sell_out("9");
	assert_int_equal(ADMITTED_OF(50, "GET /1") + ADMITTED_OF(50, "GET /9"), 1);
	assert_string_equal(banned(), "");
}

static void proxies_and_allowlisted_addresses_are_never_banned(void **state)
{
	static const char *const friends[] = {"198.19.0.7", "2001:db8:5::1", "2001:db8:5::2",
					      "198.19.9.9"};

	(void)state;
	open_sale("user: cookie:uid, trusted_proxies: [198.19.0.0/24, '2001:db8:5::1'], limits: "
		  "{per: user, rate: 1/h}, " BAN("ip"));
	edit_prefix(sale.lists, LIST_ALLOWLIST, LIST_ADD, "198.19.9.9");
	ADMITTED_OF(1, "GET /", .user = "ann");
	for (size_t i = 0; i < ARRAY_LENGTH(friends); i++) {
		assert_int_equal(ADMITTED_OF(9, "GET /", .user = "ann", .from = friends[i]), 0);
		assert_string_equal(banned(), "");
	}
	ADMITTED_OF(9, "GET /", .user = "ann", .from = "198.19.1.7");
	assert_string_equal(banned(), "198.19.1.7");
}

static void strikes_without_room_are_counted_and_refusals_go_on(void **state)
{
	(void)state;
	open_sale_with_buckets("user: cookie:uid, limits: {per: user, rate: 1/h}, " BAN("ip"), 16);
	ADMITTED_OF(1, "GET /", .user = "ann");
	for (int i = 0; i < 100; i++)
		assert_int_equal(
			ADMITTED_OF(1, "GET /", .user = "ann", .from = text_of("198.19.0.%d", i)),
			0);
	assert_in_range(sale.lcore.counters.events[EVENT_STRIKES_SKIPPED], 1, 96);
	ADMITTED_OF(2, "GET /", .user = "ann", .from = "198.19.0.0");
	assert_string_equal(banned(), "198.19.0.0");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SALE_TEST(nobody_is_banned_unless_the_service_says_so),
		SALE_TEST(the_third_refusal_in_a_period_bans_once),
		SALE_TEST(an_ipv6_client_answers_with_its_64),
		SALE_TEST(a_user_is_banned_only_on_its_own_proof),
		SALE_TEST(refusals_that_a_whole_crowd_gets_ban_nobody),
		SALE_TEST(proxies_and_allowlisted_addresses_are_never_banned),
		SALE_TEST(strikes_without_room_are_counted_and_refusals_go_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
