#include "http/reply.h"
#include "messages.h"

#define OK_LINE "HTTP/1.1 200 OK\r\n"

static enum http_framing framing_of(const char *text)
{
	return parsed_response(text, false)->head.framing;
}

static void framing_follows_status_and_fields(void **state)
{
	(void)state;
	assert_int_equal(framing_of(OK_LINE "Content-Length: 5\r\n\r\n"), HTTP_LENGTH);
	assert_int_equal(framing_of(OK_LINE "Content-Length: 0\r\n\r\n"), HTTP_NO_BODY);
	assert_int_equal(framing_of(OK_LINE "Transfer-Encoding: chunked\r\n\r\n"), HTTP_CHUNKED);
	assert_int_equal(framing_of(OK_LINE "\r\n"), HTTP_UNTIL_CLOSE);
	assert_int_equal(framing_of("HTTP/1.1 103 Early Hints\r\n\r\n"), HTTP_NO_BODY);
	assert_int_equal(framing_of("HTTP/1.1 204 \r\nContent-Length: 5\r\n\r\n"), HTTP_NO_BODY);
	assert_int_equal(framing_of("HTTP/1.1 304 \r\nTransfer-Encoding: chunked\r\n\r\n"),
			 HTTP_NO_BODY);
	assert_int_equal(parsed_response(OK_LINE "Content-Length: 5\r\n\r\n", true)->head.framing,
			 HTTP_NO_BODY);
}

static bool is_reusable(const char *text)
{
	return parsed_response(text, false)->head.keep_alive;
}

static void a_connection_is_reused_only_when_the_server_allows(void **state)
{
	(void)state;
	assert_true(is_reusable(OK_LINE "Content-Length: 5\r\n\r\n"));
	assert_false(is_reusable(OK_LINE "Content-Length: 5\r\nConnection: close\r\n\r\n"));
	assert_false(is_reusable(OK_LINE "Connection: keep-alive\r\n\r\n"));
	assert_false(is_reusable("HTTP/1.0 204 \r\n\r\n"));
	assert_true(is_reusable("HTTP/1.0 204 \r\nConnection: keep-alive\r\n\r\n"));
}

static void the_habits_of_real_servers_are_tolerated(void **state)
{
	(void)state;
	assert_int_equal(parsed_response("HTTP/1.1 404\r\n\r\n", false)->status, 404);
	assert_int_equal(parsed_response("\r\nHTTP/1.1 999 \xe9\r\n\r\n", false)->status, 999);
	assert_int_equal(framing_of(OK_LINE "Content-Length: 5\r\nContent-Length: 5\r\n\r\n"),
			 HTTP_LENGTH);
	assert_int_equal(framing_of(OK_LINE "Host: a b\r\nHost: c\r\n\r\n"), HTTP_UNTIL_CLOSE);
}

static void ambiguous_and_foreign_replies_are_refused(void **state)
{
	(void)state;
	static const char *const replies[] = {
		"SSH-2.0",
		"HTTP/2 200",
		"HTTP/1.1 20\r",
		"HTTP/1.1 2000",
		"HTTP/1.1 099",
		"HTTP/1.1 200OK",
		"HTTP/1.1 200 OK\n",
		OK_LINE "A: b\r\n c",
		OK_LINE "Content-Length : 5",
		OK_LINE "Content-Length: 5\r\nContent-Length: 6\r\n",
		OK_LINE "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n",
		OK_LINE "Transfer-Encoding: gzip\r\n",
		"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n",
		"HTTP/1.1 101 \r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n",
	};
	struct http_response response;

	for (size_t i = 0; i < ARRAY_LENGTH(replies); i++)
		if (http_parse_response(exact_copy(span_of(replies[i])), HEAD_LIMIT, false,
					&response) != HTTP_MALFORMED)
			fail_msg("not refused: %s", replies[i]);
}

static void our_own_replies_gain_only_what_their_style_asks(void **state)
{
	(void)state;
	struct span prepared = SPAN("HTTP/1.1 429 Too Many Requests\r\n");
	char out[256];
	struct span reply = {out, http_write_reply_head(out, prepared, 0, 0)};

	assert_span(reply, "HTTP/1.1 429 Too Many Requests\r\n\r\n");
	reply.length = http_write_reply_head(out, prepared, HTTP_REPLY_CLOSE, 10);
	assert_span(
		reply,
		"HTTP/1.1 429 Too Many Requests\r\nRetry-After: 10\r\nConnection: close\r\n\r\n");
	reply.length = http_write_reply_head(
		out, prepared, HTTP_REPLY_KEEP_ALIVE | HTTP_REPLY_AFTER_CONTINUE, UINT32_MAX);
	assert_span(reply, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 429 Too Many Requests\r\n"
			   "Retry-After: 4294967295\r\nConnection: keep-alive\r\n\r\n");
	assert_true(reply.length <= prepared.length + HTTP_REPLY_GROWTH_BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(framing_follows_status_and_fields),
		cmocka_unit_test(a_connection_is_reused_only_when_the_server_allows),
		cmocka_unit_test(the_habits_of_real_servers_are_tolerated),
		cmocka_unit_test(ambiguous_and_foreign_replies_are_refused),
		cmocka_unit_test(our_own_replies_gain_only_what_their_style_asks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
