#include "http/reply.h"
#include "messages.h"

static void a_post_is_read_where_it_lies(void **state)
{
	(void)state;
	const char *head = "POST /buy/42?a=1?b HTTP/1.1\r\nhOsT:\t Shop.Example:80 \r\nEmpty:\r\n"
			   "Content-Type: application/json\r\nContent-Length: 007\r\n\r\n";
	const struct http_request *request = parsed_request(repeated(head, "x", 7, ""));

	assert_span(request->method, "POST");
	assert_span(request->target, "/buy/42?a=1?b");
	assert_span(request->path, "/buy/42");
	assert_span(request->query, "a=1?b");
	assert_span(request->host, "Shop.Example:80");
	assert_span(request->content_type, "application/json");
	assert_span(request->head.bytes, head);
	assert_int_equal(request->head.field_count, 4);
	assert_span(http_field_name(&request->head, 1), "Empty");
	assert_span(http_field_value(&request->head, 1), "");
	assert_int_equal(request->head.framing, HTTP_LENGTH);
	assert_int_equal(request->head.content_length, 7);
	assert_true(request->head.keep_alive);
	assert_false(request->is_head || request->is_retryable || request->expects_continue);
}

/* Each ends with the byte that shows it to be wrong. */
static const struct span malformed[] = {
	TEXT("\x16"),
	TEXT("\n"),
	TEXT(" "),
	TEXT("\rG"),
	TEXT("\r\n\r\n\r\n\r\n\r"),
	TEXT("p"),
	TEXT("GET\t"),
	TEXT("GET  "),
	TEXT("CONNECT "),
	TEXT("AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"),
	TEXT("GET b"),
	TEXT("GET ?"),
	TEXT("GET *"),
	TEXT("PRI *"),
	TEXT("OPTIONS *x"),
	TEXT("OPTIONS *?"),
	TEXT("GET /a#"),
	TEXT("GET /?a#"),
	TEXT("GET /\0"),
	TEXT("GET /\x7f"),
	TEXT("GET /\t"),
	TEXT("GET /\r"),
	TEXT("GET /a b"),
	TEXT("GET f"),
	TEXT("GET http:/a"),
	TEXT("GET http:// "),
	TEXT("GET http:///a "),
	TEXT("GET http://user@shop/ "),
	TEXT("GET http://shop\\buy "),
	TEXT("GET / h"),
	TEXT("GET / HTTP/2"),
	TEXT("GET / HTTP/0"),
	TEXT("GET / HTTP/1.2"),
	TEXT("GET / HTTP/1.10"),
	TEXT("GET / HTTP/1.1 "),
	TEXT("GET / HTTP/1.1\n"),
	TEXT("GET / HTTP/1.1\rH"),
	TEXT("GET / HTTP/1.1\r\n "),
	TEXT("GET / HTTP/1.1\r\n\r\n"),
	TEXT("GET http://shop/ HTTP/1.1\r\n\r\n"),
	TEXT("GET / HTTP/1.1\r\nHost: a,b\r\n"),
	TEXT("GET / HTTP/1.1\r\nHost: a/b\r\n"),
	TEXT("GET / HTTP/1.1\r\nHost: a%2eb\r\n"),
	TEXT("GET / HTTP/1.1\r\nHost: a:80:80\r\n"),
	TEXT("GET / HTTP/1.1\r\nHost: :80\r\n"),
	TEXT("GET / HTTP/1.1\r\nHost: [::1\r\n"),
	TEXT("GET / HTTP/1.1\r\nHost: [::1]x\r\n"),
	TEXT(GET_LINE "Host: shop\r\n"),
	TEXT(GET_LINE "\n"),
	TEXT(GET_LINE "\r\r"),
	TEXT(GET_LINE "\t"),
	TEXT(GET_LINE ":"),
	TEXT(GET_LINE "A "),
	TEXT(GET_LINE "A\r"),
	TEXT(GET_LINE "A("),
	TEXT(GET_LINE "A\xc3"),
	TEXT(GET_LINE "A: b\n"),
	TEXT(GET_LINE "A: b\rc"),
	TEXT(GET_LINE "A: b\0"),
	TEXT(GET_LINE "A: b\v"),
	TEXT(GET_LINE "A: b\x7f"),
	TEXT(POST_LINE "Content-Length:\r\n"),
	TEXT(POST_LINE "Content-Length: +5\r\n"),
	TEXT(POST_LINE "Content-Length: -0\r\n"),
	TEXT(POST_LINE "Content-Length: 0x5\r\n"),
	TEXT(POST_LINE "Content-Length: 5, 5\r\n"),
	TEXT(POST_LINE "Content-Length: 18446744073709551621\r\n"),
	TEXT(POST_LINE "Content-Length: 5\r\ncontent-length: 5\r\n"),
	TEXT(POST_LINE "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n"),
	TEXT(POST_LINE "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n"),
	TEXT(POST_LINE "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n"),
	TEXT(POST_LINE "Transfer-Encoding: gzip, chunked\r\n"),
	TEXT(POST_LINE "Transfer-Encoding: chunked,\r\n"),
	TEXT(POST_LINE "Transfer-Encoding: identity\r\n"),
	TEXT(POST_LINE "Transfer-Encoding:\r\n"),
	TEXT("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n"),
	TEXT(GET_LINE "Connection: a,b,c,d,e,f,g,h\r\nConnection: i,j,k,l,m,n,o,p,q\r\n"),
};

static void a_malformed_head_is_refused_at_the_byte_that_shows_it(void **state)
{
	(void)state;
	struct http_request request;

	for (size_t i = 0; i < ARRAY_LENGTH(malformed); i++) {
		struct span text = exact_copy(malformed[i]);

		if (http_parse_request(text, HEAD_LIMIT, &request) != HTTP_MALFORMED)
			fail_msg("not refused: %s", malformed[i].data);
		text.length--;
		if (http_parse_request(text, HEAD_LIMIT, &request) != HTTP_INCOMPLETE)
			fail_msg("refused too early: %s", malformed[i].data);
	}
}

static void unusual_but_sound_heads_are_accepted(void **state)
{
	(void)state;
	assert_span(parsed_request("\r\n\r\n\r\n\r\n" GET_LINE "\r\n")->method, "GET");
	assert_span(parsed_request("OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n")->path, "*");
	assert_span(parsed_request("M-SEARCH / HTTP/1.1\r\nHost:\r\n\r\n")->host, "");
	assert_span(parsed_request("GET / HTTP/1.1\r\nHost: [::1]:80\r\n\r\n")->host, "[::1]:80");
	assert_span(parsed_request("GET /?q=\xe5\x95\x86|{} HTTP/1.0\r\n\r\n")->query,
		    "q=\xe5\x95\x86|{}");
	assert_int_equal(
		parsed_request(POST_LINE "Transfer-Encoding: Chunked\r\n\r\n")->head.framing,
		HTTP_CHUNKED);
	assert_int_equal(parsed_request(POST_LINE "Content-Length: 0\r\n\r\n")->head.framing,
			 HTTP_NO_BODY);
}

static void an_absolute_target_overrules_host(void **state)
{
	(void)state;
	const struct http_request *request =
		parsed_request("GET HTTPS://Shop:8080/buy?sku=1 HTTP/1.1\r\nHost: other\r\n\r\n");

	assert_span(request->host, "Shop:8080");
	assert_span(request->path, "/buy");
	assert_span(request->query, "sku=1");

	request = parsed_request("GET http://shop?a=/b HTTP/1.1\r\nHost: other\r\n\r\n");
	assert_span(request->host, "shop");
	assert_span(request->path, "");
	assert_span(request->query, "a=/b");
}

static bool keeps_alive(const char *text)
{
	return parsed_request(text)->head.keep_alive;
}

static void persistence_follows_version_and_connection(void **state)
{
	(void)state;
	assert_false(keeps_alive("GET / HTTP/1.0\r\n\r\n"));
	assert_true(keeps_alive("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n"));
	assert_false(keeps_alive(GET_LINE "Connection: TE, CLOSE\r\n\r\n"));
	assert_false(keeps_alive(GET_LINE "Connection: close\r\nConnection: keep-alive\r\n\r\n"));
	assert_true(keeps_alive(GET_LINE "Connection: closed\r\n\r\n"));
}

static bool upgrades(const char *line, const char *fields)
{
	return parsed_request(repeated(line, fields, 1, "\r\n"))->head.upgrade;
}

static void websocket_is_recognised_as_each_browser_spells_it(void **state)
{
	(void)state;
	const char *chrome = "Connection: Upgrade\r\nUpgrade: websocket\r\n";

	assert_true(upgrades(GET_LINE, chrome));
	assert_true(
		upgrades(GET_LINE, "Connection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n"));
	assert_true(upgrades(GET_LINE, "upgrade: WebSocket\r\nconnection: upgrade\r\n"));
	assert_false(upgrades(GET_LINE, "Upgrade: websocket\r\n"));
	assert_false(upgrades(GET_LINE, "Connection: Upgrade\r\nUpgrade: h2c\r\n"));
	assert_false(upgrades(GET_LINE "Content-Length: 1\r\n", chrome));
	assert_false(upgrades(POST_LINE, chrome));
	assert_false(upgrades("GET / HTTP/1.0\r\n", chrome));
}

static bool expects(const char *start)
{
	return parsed_request(repeated(start, "", 0, "Expect: 100-Continue\r\n\r\n"))
		->expects_continue;
}

static void continue_is_expected_only_before_a_body(void **state)
{
	(void)state;
	assert_true(expects(POST_LINE "Content-Length: 1\r\n"));
	assert_true(expects(POST_LINE "Transfer-Encoding: chunked\r\n"));
	assert_false(expects(POST_LINE "Content-Length: 0\r\n"));
	assert_false(expects("POST / HTTP/1.0\r\nContent-Length: 1\r\n"));
}

static void head_is_known_even_when_the_rest_is_refused(void **state)
{
	(void)state;
	struct http_request request;

	assert_int_equal(http_parse_request(SPAN("HEAD /#"), HEAD_LIMIT, &request), HTTP_MALFORMED);
	assert_true(request.is_head);
	assert_int_equal(http_parse_request(SPAN("\x16"), HEAD_LIMIT, &request), HTTP_MALFORMED);
	assert_false(request.is_head);
	assert_true(parsed_request("HEAD / HTTP/1.0\r\n\r\n")->is_retryable);
	assert_false(parsed_request("GETS / HTTP/1.0\r\n\r\n")->is_retryable);
}

static void each_limit_holds_to_the_byte(void **state)
{
	(void)state;
	size_t filler = HEAD_LIMIT - strlen(GET_LINE "A: \r\n\r\n");
	const char *end = " HTTP/1.0\r\n\r\n";

	assert_int_equal(parse_result(repeated(GET_LINE "A: ", "a", filler, "\r\n\r\n")),
			 HTTP_COMPLETE);
	assert_int_equal(parse_result(repeated(GET_LINE "A: ", "a", filler + 1, "\r\n\r\n")),
			 HTTP_HEAD_TOO_LARGE);
	assert_int_equal(parse_result(repeated("GET ", "/", HTTP_MAX_TARGET_BYTES, end)),
			 HTTP_COMPLETE);
	assert_int_equal(parse_result(repeated("GET /", "?", HTTP_MAX_TARGET_BYTES, "")),
			 HTTP_TARGET_TOO_LONG);
	assert_int_equal(parse_result(repeated(GET_LINE, "A: b\r\n", HTTP_MAX_FIELDS - 1, "\r\n")),
			 HTTP_COMPLETE);
	assert_int_equal(parse_result(repeated(GET_LINE, "A: b\r\n", HTTP_MAX_FIELDS, "\r\n")),
			 HTTP_HEAD_TOO_LARGE);
	assert_int_equal(http_reply_for_parse(HTTP_HEAD_TOO_LARGE), REPLY_HEAD_TOO_LARGE);
	assert_int_equal(http_reply_for_parse(HTTP_TARGET_TOO_LONG), REPLY_TARGET_TOO_LONG);
	assert_int_equal(http_reply_for_parse(HTTP_MALFORMED), REPLY_INVALID);
}

static void a_target_that_fills_a_small_head_is_too_long(void **state)
{
	(void)state;
	struct http_request request;

	assert_int_equal(
		http_parse_request(span_of(repeated("GET /", "a", 2000, "")), 1024, &request),
		HTTP_TARGET_TOO_LONG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_post_is_read_where_it_lies),
		cmocka_unit_test(a_malformed_head_is_refused_at_the_byte_that_shows_it),
		cmocka_unit_test(unusual_but_sound_heads_are_accepted),
		cmocka_unit_test(an_absolute_target_overrules_host),
		cmocka_unit_test(persistence_follows_version_and_connection),
		cmocka_unit_test(websocket_is_recognised_as_each_browser_spells_it),
		cmocka_unit_test(continue_is_expected_only_before_a_body),
		cmocka_unit_test(head_is_known_even_when_the_rest_is_refused),
		cmocka_unit_test(each_limit_holds_to_the_byte),
		cmocka_unit_test(a_target_that_fills_a_small_head_is_too_long),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
