#include "http/client.h"
#include "messages.h"

#include <stdlib.h>

#define PEER "198.19.0.1"
#define XFF "X-Forwarded-For: "
#define BINARY "\r\n\r\n\0\r\nQUIT\n"

static const char *client_named_in(const char *header, const char *fields)
{
	static char text[ADDRESS_TEXT_BYTES];
	struct policy *policy = calloc(1, sizeof(*policy) + strlen(header));
	struct policy_service service = {.trusted_proxies = {0, 1},
					 .client_header = {0, strlen(header)}};
	const struct http_request *request =
		parsed_request(repeated(GET_LINE, fields, 1, "\r\n\r\n"));
	struct address peer;

	assert_non_null(policy);
	span_put(policy->text, span_of(header));
	assert_true(prefix_parse(SPAN("198.19.0.0/24"), &policy->proxies[0]));
	assert_true(address_parse(SPAN(PEER), &peer));

	struct address client = http_forwarded_client(policy, &service, request, &peer);
	free(policy);
	return address_format(&client, text);
}

static const char *by_x_forwarded_for(const char *fields)
{
	return client_named_in("X-Forwarded-For", fields);
}

static const char *by_forwarded(const char *fields)
{
	return client_named_in("Forwarded", fields);
}

static void every_spelling_of_an_address_is_one_client(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{XFF "198.18.0.7", "198.18.0.7"},         {XFF "198.18.0.7:51000", "198.18.0.7"},
		{XFF "\"198.18.0.7\"", "198.18.0.7"},     {XFF "::ffff:198.18.0.7", "198.18.0.7"},
		{XFF "[::FFFF:c612:7]:80", "198.18.0.7"}, {XFF "2001:DB8:0::7", "2001:db8::7"},
		{XFF "[2001:db8::7]", "2001:db8::7"},     {XFF "2001:db8::7%eth0", "2001:db8::7"},
		{XFF "2001:db8::7:51000", "2001:db8::7"},
	};

	assert_examples(by_x_forwarded_for, examples);
}

static void the_client_is_the_rightmost_stranger(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{XFF "198.18.0.6, 198.18.0.7,198.19.0.2 ,, ::ffff:198.19.0.3,", "198.18.0.7"},
		{XFF "198.18.0.6 198.18.0.7", "198.18.0.7"},
		{XFF "198.18.0.6\r\nx-forwarded-for: 198.18.0.7\r\n" XFF "198.19.0.2",
		 "198.18.0.7"},
		{XFF "\"rubbish, 198.18.0.7", "198.18.0.7"},
		{XFF "198.18.0.7\r\nX_Forwarded_For: 198.18.0.6", "198.18.0.7"},
		{XFF "198.19.0.3, 198.19.0.2", "198.19.0.3"},
		{XFF "198.18.0.6, unknown, 198.19.0.2", "198.19.0.2"},
		{XFF "198.18.0.6, [2001:db8::7", PEER},
		{XFF, PEER},
		{"A: b", PEER},
	};

	assert_examples(by_x_forwarded_for, examples);
}

static void connection_cannot_hide_the_client(void **state)
{
	(void)state;
	assert_string_equal(
		client_named_in("X-Real-IP", "Connection: X-Real-IP\r\nX-Real-IP: 198.18.0.7"),
		"198.18.0.7");
}

static void forwarded_is_read_by_its_own_grammar(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"Forwarded: for=198.18.0.6, For=198.18.0.7;proto=http;by=198.18.0.8",
		 "198.18.0.7"},
		{"Forwarded: proto=https; for=\"[2001:db8::7]:80\", for=198.19.0.2", "2001:db8::7"},
		{"Forwarded: for=198.18.0.7;host=\"a\\\",for=198.18.0.6;\"", "198.18.0.7"},
		{"Forwarded: for=\"open, for=198.18.0.7", "198.18.0.7"},
		{"Forwarded: for=198.18.0.6, for=_hidden", PEER},
		{"Forwarded: for=198.18.0.6, proto=http", PEER},
	};

	assert_examples(by_forwarded, examples);
}

static void assert_header_names(struct span header, const char *expected)
{
	char text[ADDRESS_TEXT_BYTES], stream[256];
	struct address client;
	size_t length = 0;

	assert_true(address_parse(SPAN(PEER), &client));
	for (size_t cut = 0; cut < header.length; cut++)
		assert_int_equal(proxy_protocol_parse(exact_copy((struct span){header.data, cut}),
						      &length, &client),
				 HTTP_INCOMPLETE);

	char *end = span_put(span_put(stream, header), SPAN(GET_LINE));
	assert_int_equal(
		proxy_protocol_parse((struct span){stream, end - stream}, &length, &client),
		HTTP_COMPLETE);
	assert_int_equal(length, header.length);
	assert_string_equal(address_format(&client, text), expected);
}

static void both_versions_of_the_proxy_protocol_name_the_client(void **state)
{
	(void)state;
	assert_header_names(SPAN("PROXY TCP4 198.18.0.7 198.18.0.1 51000 80\r\n"), "198.18.0.7");
	assert_header_names(SPAN("PROXY TCP6 2001:db8::7 2001:db8::1 0 65535\r\n"), "2001:db8::7");
	assert_header_names(SPAN(BINARY "\x21\x11\0\x10\xc6\x12\0\7\xc6\x12\0\1\1\1\0\x50\4\0\1\0"),
			    "198.18.0.7");
	assert_header_names(SPAN(BINARY "\x21\x21\0\x24\x20\x01\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\7"
					"\x20\x01\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\1\1\1\0\x50"),
			    "2001:db8::7");
}

static void a_health_check_names_nobody(void **state)
{
	(void)state;
	assert_header_names(SPAN("PROXY UNKNOWN\r\n"), PEER);
	assert_header_names(SPAN("PROXY UNKNOWN 198.18.0.7 anything\r\n"), PEER);
	assert_header_names(SPAN(BINARY "\x21\0\0\0"), PEER);
	assert_header_names(SPAN(BINARY "\x20\x11\0\x0c\xc6\x12\0\7\xc6\x12\0\1\1\1\0\x50"), PEER);
}

static void a_wrong_proxy_header_is_malformed(void **state)
{
	(void)state;
	const struct span headers[] = {
		TEXT("G"),
		TEXT("\r\nG"),
		TEXT("PROXY TCP4 198.18.0.7 198.18.0.1 1 80\n"),
		TEXT("PROXY TCP4 198.18.0.7 198.18.0.1 1\r\n"),
		TEXT("PROXY TCP4 198.18.0.7 198.18.0.1 1 80 \r\n"),
		TEXT("PROXY TCP4 198.18.0.7 198.18.0.1 65536 80\r\n"),
		TEXT("PROXY TCP4 2001:db8::7 2001:db8::1 1 80\r\n"),
		TEXT("PROXY UDP4 198.18.0.7 198.18.0.1 1 80\r\n"),
		TEXT(BINARY "\x11\x11\0\0"),
		TEXT(BINARY "\x22\x11\0\0"),
		TEXT(BINARY "\x21\x41\0\0"),
		TEXT(BINARY "\x21\x11\0\4\xc6\x12\0\7"),
		TEXT(BINARY "\x21\x11\x0f\xf1"),
		span_of(repeated("PROXY UNKNOWN ", "a", 92, "\r\n")),
	};
	struct address client;
	size_t length;

	for (size_t i = 0; i < ARRAY_LENGTH(headers); i++)
		if (proxy_protocol_parse(exact_copy(headers[i]), &length, &client) !=
		    HTTP_MALFORMED)
			fail_msg("header %zu is not refused", i);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_spelling_of_an_address_is_one_client),
		cmocka_unit_test(the_client_is_the_rightmost_stranger),
		cmocka_unit_test(connection_cannot_hide_the_client),
		cmocka_unit_test(forwarded_is_read_by_its_own_grammar),
		cmocka_unit_test(both_versions_of_the_proxy_protocol_name_the_client),
		cmocka_unit_test(a_health_check_names_nobody),
		cmocka_unit_test(a_wrong_proxy_header_is_malformed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
