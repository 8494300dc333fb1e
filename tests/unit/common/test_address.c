#include "common/address.h"
#include "unit/unit.h"

static struct address address_of(const char *text)
{
	struct address address;

	assert_true(address_parse(span_of(text), &address));
	return address;
}

static bool contains(const char *prefix_text, const char *address_text)
{
	struct address address = address_of(address_text);
	struct prefix prefix;

	assert_true(prefix_parse(span_of(prefix_text), &prefix));
	return prefix_contains(&prefix, &address);
}

static void prefixes_are_written_in_one_form(void **state)
{
	static const char *const cases[][2] = {
		{"198.18.0.1", "198.18.0.1"},
		{"198.18.0.1/32", "198.18.0.1"},
		{"198.18.0.1/24", "198.18.0.1/24"},
		{"0.0.0.0/0", "0.0.0.0/0"},
		{"::ffff:198.18.0.0/120", "198.18.0.0/24"},
		{"2001:DB8:0:0::1/128", "2001:db8::1"},
		{"2001:db8::/32", "2001:db8::/32"},
		{"::/0", "::/0"},
	};
	char text[ADDRESS_TEXT_BYTES];
	struct prefix prefix;

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		assert_true(prefix_parse(span_of(cases[i][0]), &prefix));
		assert_string_equal(prefix_format(&prefix, text), cases[i][1]);
	}
}

static void malformed_prefixes_are_refused(void **state)
{
	static const char *const cases[] = {
		"",
		"/8",
		"198.18.0",
		"198.18.0.256",
		"198.18.0.01",
		"198.18.0.1 ",
		"198.18.0.0/",
		"198.18.0.0/33",
		"198.18.0.0/-1",
		"198.18.0.0/8/8",
		"198.18.0.0/4294967304",
		"2001:db8::/129",
		"2001:db8::1::2",
		"2001:db8::1%eth0",
		"2001:0db8:0000:0000:0000:0000:0000:0001:0000:0000:0000",
	};
	struct prefix prefix;

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		if (prefix_parse(span_of(cases[i]), &prefix))
			fail_msg("accepted \"%s\"", cases[i]);
	assert_false(prefix_parse(SPAN("198.18.0.1\0junk"), &prefix));
}

static void a_prefix_contains_exactly_its_range(void **state)
{
	(void)state;
	assert_false(contains("198.18.0.77/15", "198.17.255.255"));
	assert_true(contains("198.18.0.77/15", "198.18.0.0"));
	assert_true(contains("198.18.0.77/15", "198.19.255.255"));
	assert_false(contains("198.18.0.77/15", "198.20.0.0"));
	assert_true(contains("2001:db8::/65", "2001:db8::7fff:ffff:ffff:ffff"));
	assert_false(contains("2001:db8::/65", "2001:db8::8000:0:0:0"));
}

static void a_prefix_holds_only_its_own_family(void **state)
{
	(void)state;
	assert_true(contains("::/0", "2001:db8::1"));
	assert_false(contains("::/0", "198.18.0.1"));
	assert_false(contains("::ffff:0:0/95", "198.18.0.1"));
	assert_true(contains("0.0.0.0/0", "198.18.0.1"));
	assert_false(contains("0.0.0.0/0", "2001:db8::1"));
}

static void masking_keeps_the_leading_bits_at_every_length(void **state)
{
	const struct address ones = {.halves = {UINT64_MAX, UINT64_MAX}};

	(void)state;
	for (unsigned length = 0; length <= PREFIX_HOST_LENGTH; length++) {
		struct address masked = address_masked(&ones, length);

		for (unsigned bit = 0; bit < PREFIX_HOST_LENGTH; bit++)
			assert_int_equal(masked.bytes[bit / 8] >> (7 - bit % 8) & 1, bit < length);
	}
}

static void a_customer_is_an_ipv4_address_or_an_ipv6_subnet(void **state)
{
	struct address ipv4 = address_of("198.18.0.1"), ipv6 = address_of("2001:db8:0:1:2:3:4:5");
	char text[ADDRESS_TEXT_BYTES];

	(void)state;
	ipv4 = address_customer(&ipv4);
	ipv6 = address_customer(&ipv6);
	assert_string_equal(address_format(&ipv4, text), "198.18.0.1");
	assert_string_equal(address_format(&ipv6, text), "2001:db8:0:1::");
}

static void socket_addresses_need_a_port_and_brackets_for_ipv6(void **state)
{
	static const char *const good[] = {"198.18.0.1:80", "[2001:db8::1]:1",
					   "[2001:db8:1111:2222:3333:4444:5555:6666]:65535"};
	static const char *const bad[] = {"198.18.0.1",       "198.18.0.1:",     "198.18.0.1:0",
					  "198.18.0.1:65536", "[198.18.0.1]:80", "2001:db8::1:80",
					  "[2001:db8::1]",    "[]:80",           ":80"};
	struct socket_address value;
	char text[ADDRESS_TEXT_BYTES];

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(good); i++) {
		assert_true(socket_address_parse(span_of(good[i]), &value));
		assert_string_equal(socket_address_format(&value, text), good[i]);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		if (socket_address_parse(span_of(bad[i]), &value))
			fail_msg("accepted \"%s\"", bad[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(prefixes_are_written_in_one_form),
		cmocka_unit_test(malformed_prefixes_are_refused),
		cmocka_unit_test(a_prefix_contains_exactly_its_range),
		cmocka_unit_test(a_prefix_holds_only_its_own_family),
		cmocka_unit_test(masking_keeps_the_leading_bits_at_every_length),
		cmocka_unit_test(a_customer_is_an_ipv4_address_or_an_ipv6_subnet),
		cmocka_unit_test(socket_addresses_need_a_port_and_brackets_for_ipv6),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
