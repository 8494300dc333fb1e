#include "http/body.h"
#include "http/forward.h"
#include "messages.h"

#define OURS "X-Forwarded-For: 198.18.0.7\r\nX-Forwarded-Proto: http\r\n"
#define WEBSOCKET "Connection: Upgrade\r\nUpgrade: websocket\r\n"
#define OK_LINE "HTTP/1.1 200 OK\r\n"

static char out[HEAD_LIMIT + HTTP_FORWARD_GROWTH_BYTES];

static const char *forward(const char *text, const char *peer, bool is_trusted)
{
	struct http_origin origin = {.is_trusted = is_trusted, .client_header = SPAN("X-Real-IP")};

	assert_true(address_parse(span_of(peer), &origin.peer));
	assert_true(socket_address_parse(SPAN("[2001:db8::1]:80"), &origin.listener));
	out[http_forward_request(out, parsed_request(text), &origin)] = '\0';
	return out;
}

static const char *from_client(const char *text)
{
	return forward(text, "198.18.0.7", false);
}

static const char *from_proxy(const char *text)
{
	return forward(text, "2001:db8::7", true);
}

static void the_target_and_ordinary_fields_pass_unchanged(void **state)
{
	(void)state;
	assert_string_equal(
		from_client("GET /buy/./%34%32?a=%zz HTTP/1.1\r\nHost: Shop.Example:80\r\n"
			    "cookie:a=\"; b; =\xe9\r\nMy_Field:  x\r\n\r\n"),
		"GET /buy/./%34%32?a=%zz HTTP/1.1\r\nHost: Shop.Example:80\r\n"
		"cookie:a=\"; b; =\xe9\r\nMy_Field:  x\r\n" OURS "\r\n");
}

static void the_backend_gets_http11_in_origin_form_with_one_host(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"\r\nGET http://shop/ HTTP/1.1\r\nHost: other\r\n\r\n", GET_LINE OURS "\r\n"},
		{"GET http://shop?a HTTP/1.0\r\n\r\n",
		 "GET /?a HTTP/1.1\r\nHost: shop\r\n" OURS "\r\n"},
		{"OPTIONS * HTTP/1.0\r\n\r\n",
		 "OPTIONS * HTTP/1.1\r\nHost: [2001:db8::1]:80\r\n" OURS "\r\n"},
	};

	assert_examples(from_client, examples);
}

static void framing_is_stated_afresh(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{POST_LINE "content-length:05\r\nExpect: 100-continue\r\n\r\n",
		 POST_LINE OURS "Content-Length: 5\r\n\r\n"},
		{POST_LINE "Content-Length: 0\r\n\r\n", POST_LINE OURS "Content-Length: 0\r\n\r\n"},
		{POST_LINE "Transfer-Encoding:\tCHUNKED\r\n\r\n",
		 POST_LINE OURS "Transfer-Encoding: chunked\r\n\r\n"},
		{POST_LINE "Transfer_Encoding: chunked\r\nContent_Length: 5\r\n\r\n",
		 POST_LINE OURS "\r\n"},
	};

	assert_examples(from_client, examples);
}

static void hop_by_hop_fields_end_here(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{GET_LINE "A: 1\r\nConnection: close, a\r\nKeep-Alive: 5\r\nTE: trailers\r\n"
			  "Proxy-Connection: close\r\nB: 2\r\nA: 3\r\n\r\n",
		 GET_LINE "B: 2\r\n" OURS "\r\n"},
		{GET_LINE "Connection: Upgrade\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n",
		 GET_LINE OURS "\r\n"},
		{GET_LINE "Connection: keep-alive, Upgrade\r\nUpgrade: h2c, WebSocket\r\n\r\n",
		 GET_LINE OURS WEBSOCKET "\r\n"},
		{POST_LINE "Connection: Host, Content-Length, Content-Type, X-Forwarded-For\r\n"
			   "Content-Length: 5\r\nContent-Type: a/b\r\n\r\n",
		 POST_LINE "Content-Type: a/b\r\n" OURS "Content-Length: 5\r\n\r\n"},
	};

	assert_examples(from_client, examples);
}

#define CLAIMS                                                                             \
	GET_LINE                                                                           \
	"X-Forwarded-For: a, b\r\nx_forwarded_for: c\r\nX-Forwarded_Proto: d\r\n"          \
	"X-Forwarded-Proto: https\r\nX-Forwarded-Host: e\r\nForwarded: for=f\r\n"          \
	"X-Forwarded-For:\r\nx-forwarded-for: g\r\nX-Real-IP: h\r\nX.Forwarded.For: i\r\n" \
	"Connection: X-Forwarded-Proto, X-Real-IP\r\n\r\n"

static void the_services_client_header_passes_only_as_a_trusted_proxy_spells_it(void **state)
{
	const char *request = GET_LINE "x-real-ip: a\r\nX_Real_IP: b\r\nX.Real-IP: c\r\n"
				       "X-Real-ID: d\r\n\r\n";

	(void)state;
	assert_string_equal(from_client(request), GET_LINE "X-Real-ID: d\r\n" OURS "\r\n");
	assert_string_equal(forward(request, "198.18.0.7", true),
			    GET_LINE "x-real-ip: a\r\nX-Real-ID: d\r\n" OURS "\r\n");
}

static void a_body_that_its_method_does_not_call_for_ends_the_connection(void **state)
{
	static const char *const methods[] = {"GET", "HEAD", "OPTIONS", "DELETE", "TRACE"};
	static const struct {
		const char *rest;
		bool closes;
	} heads[] = {
		{" / HTTP/1.1\r\nHost: shop\r\nContent-Length: 1\r\n\r\n", true},
		{" / HTTP/1.1\r\nHost: shop\r\nTransfer-Encoding: chunked\r\n\r\n", true},
		{" / HTTP/1.1\r\nHost: shop\r\nContent-Length: 0\r\n\r\n", false},
	};

	(void)state;
	for (size_t m = 0; m < ARRAY_LENGTH(methods); m++)
		for (size_t h = 0; h < ARRAY_LENGTH(heads); h++) {
			const char *sent = from_client(repeated("", methods[m], 1, heads[h].rest));

			assert_int_equal(strstr(sent, "\r\nConnection: close\r\n") != NULL,
					 heads[h].closes);
		}
}

static void only_a_trusted_proxy_may_speak_for_others(void **state)
{
	(void)state;
	assert_string_equal(from_client(CLAIMS), GET_LINE OURS "\r\n");
	assert_string_equal(
		from_proxy(CLAIMS),
		GET_LINE "X-Forwarded-Proto: https\r\nX-Forwarded-Host: e\r\nForwarded: for=f\r\n"
			 "X-Real-IP: h\r\nX-Forwarded-For: a, b, g, 2001:db8::7\r\n\r\n");
}

static const char *reply(const char *text, bool was_head, struct http_recipient recipient)
{
	out[http_forward_response(out, parsed_response(text, was_head), &recipient)] = '\0';
	return out;
}

static void a_reply_is_framed_as_its_client_understands(void **state)
{
	(void)state;
	const char *chunked = OK_LINE "Transfer-Encoding: chunked\r\nConnection: a\r\nA: 1\r\n\r\n";

	assert_string_equal(reply("HTTP/1.0 200\r\n\r\n", false,
				  (struct http_recipient){HTTP_CHUNKED, false, true}),
			    "HTTP/1.1 200 \r\nTransfer-Encoding: chunked\r\n\r\n");
	assert_string_equal(
		reply(chunked, false, (struct http_recipient){HTTP_UNTIL_CLOSE, true, true}),
		OK_LINE "Connection: close\r\n\r\n");
	assert_string_equal(reply(OK_LINE "Content-Length: 5\r\nConnection: close\r\n\r\n", false,
				  (struct http_recipient){HTTP_LENGTH, true, true}),
			    OK_LINE "Content-Length: 5\r\nConnection: keep-alive\r\n\r\n");
}

static void assert_bodiless_reply_passes(const char *text, bool was_head)
{
	assert_string_equal(
		reply(text, was_head, (struct http_recipient){HTTP_NO_BODY, false, true}), text);
}

static void a_reply_without_a_body_keeps_its_stated_length(void **state)
{
	(void)state;
	assert_bodiless_reply_passes(OK_LINE "Content-Length: 5000\r\n\r\n", true);
	assert_bodiless_reply_passes("HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\n", false);
	assert_bodiless_reply_passes("HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n",
				     false);
	assert_bodiless_reply_passes("HTTP/1.1 304 Not Modified\r\n\r\n", false);
}

static void ten_kilobytes_of_set_cookie_stay_separate_lines(void **state)
{
	(void)state;
	const char *line = "Set-Cookie: name=0123456789012345678901234567890123456789; "
			   "Expires=Fri, 01 Jan 2027 00:00:00 GMT; Secure\r\n";

	assert_bodiless_reply_passes(repeated(OK_LINE, line, 100, "Content-Length: 0\r\n\r\n"),
				     false);
}

static void an_interim_reply_says_nothing_of_framing(void **state)
{
	(void)state;
	struct http_recipient closing = {HTTP_CHUNKED, false, false};

	assert_string_equal(
		reply("HTTP/1.1 103 \r\nLink: </a>\r\nContent-Length: 0\r\n\r\n", false, closing),
		"HTTP/1.1 103 \r\nLink: </a>\r\n\r\n");
	assert_string_equal(
		reply("HTTP/1.1 101 \r\nupgrade: WebSocket\r\nconnection: upgrade\r\n\r\n", false,
		      closing),
		"HTTP/1.1 101 \r\n" WEBSOCKET "\r\n");
}

static void trailers_cannot_add_what_the_judge_should_have_seen(void **state)
{
	(void)state;
	struct span section = SPAN("Cookie: uid=1\r\nDigest: a\r\nHost: b\r\nContent_Length: 1\r\n"
				   "X_Forwarded_For: c\r\nContent-Type: d\r\n\r\n");
	struct http_head trailers;

	assert_int_equal(http_parse_trailers(section, HEAD_LIMIT, &trailers), HTTP_COMPLETE);
	out[http_forward_trailers(out, &trailers)] = '\0';
	assert_string_equal(out, "0\r\nDigest: a\r\n\r\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_target_and_ordinary_fields_pass_unchanged),
		cmocka_unit_test(the_backend_gets_http11_in_origin_form_with_one_host),
		cmocka_unit_test(framing_is_stated_afresh),
		cmocka_unit_test(hop_by_hop_fields_end_here),
		cmocka_unit_test(
			the_services_client_header_passes_only_as_a_trusted_proxy_spells_it),
		cmocka_unit_test(a_body_that_its_method_does_not_call_for_ends_the_connection),
		cmocka_unit_test(only_a_trusted_proxy_may_speak_for_others),
		cmocka_unit_test(a_reply_is_framed_as_its_client_understands),
		cmocka_unit_test(a_reply_without_a_body_keeps_its_stated_length),
		cmocka_unit_test(ten_kilobytes_of_set_cookie_stay_separate_lines),
		cmocka_unit_test(an_interim_reply_says_nothing_of_framing),
		cmocka_unit_test(trailers_cannot_add_what_the_judge_should_have_seen),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
