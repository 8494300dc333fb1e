#include "http/body.h"
#include "messages.h"

#include <stdio.h>

#define MALFORMED "(malformed)"

/* The content, a bar, and what the reader left. */
static const char *read_after(const struct http_head *head, const char *text)
{
	static char result[1024];
	struct span input = exact_copy(span_of(text)), content;
	enum http_body_step step;
	struct http_body body;
	char *end = result;

	http_body_start(&body, head);
	do {
		step = http_body_read(&body, &input, &content);
		end = span_put(end, content);
	} while (step == HTTP_BODY_MORE && input.length > 0);
	if (step != HTTP_BODY_MORE)
		end = span_put(span_put(end, SPAN("|")), input);
	*end = '\0';
	return step == HTTP_BODY_MALFORMED ? MALFORMED : result;
}

static const char *read_chunks(const char *text)
{
	return read_after(&parsed_request(POST_LINE "Transfer-Encoding: chunked\r\n\r\n")->head,
			  text);
}

static void a_body_ends_where_its_head_says(void **state)
{
	(void)state;
	assert_string_equal(
		read_after(&parsed_request(POST_LINE "Content-Length: 3\r\n\r\n")->head, "abcGET"),
		"abc|GET");
	assert_string_equal(read_after(&parsed_request(POST_LINE "\r\n")->head, "GET"), "|GET");
	assert_string_equal(
		read_after(&parsed_response("HTTP/1.0 200\r\n\r\n", false)->head, "abc"), "abc");
	assert_string_equal(
		read_after(
			&parsed_response("HTTP/1.1 200\r\nContent-Length: 3\r\n\r\n", true)->head,
			"abc"),
		"|abc");
}

static void chunks_are_joined(void **state)
{
	(void)state;
	static const struct example examples[] = {
		{"2\r\nab\r\nA\r\n0123456789\r\n0\r\n\r\n", "ab0123456789|\r\n"},
		{"0000000000000001;a=\"b c\";d\r\nx\r\n00;e\r\nA: b\r\n\r\n", "x|A: b\r\n\r\n"},
		{"7fffffffffffffff\r\nabc", "abc"},
	};

	assert_examples(read_chunks, examples);
}

static void odd_chunk_framing_is_malformed(void **state)
{
	(void)state;
	static const char *const bodies[] = {
		"\r\n",
		";a\r\n",
		" 1\r\n",
		"1 \r\n",
		"+1\r\n",
		"0x1\r\n",
		"1_0\r\n",
		"1\n",
		"1\rx",
		"1;a\n",
		"1;a\rb",
		"1;\x01",
		"1\r\nab",
		"1\r\na\n",
		"1\r\na\rb",
		"8000000000000000",
		"10000000000000001",
		"00000000000000001",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(bodies); i++)
		assert_string_equal(read_chunks(bodies[i]), MALFORMED);
}

static void extensions_are_bounded_line_by_line(void **state)
{
	(void)state;
	size_t most = HTTP_MAX_CHUNK_LINE_BYTES - strlen("1;\r\n");

	assert_string_equal(read_chunks(repeated("1;", "e", most, "\r\na\r\n1;e\r\nb")), "ab");
	assert_string_equal(read_chunks(repeated("1;", "e", most + 1, "\r\n")), MALFORMED);
}

static void a_server_may_pad_a_chunk_size(void **state)
{
	(void)state;
	const struct http_head *head =
		&parsed_response("HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n", false)->head;

	assert_string_equal(read_after(head, "1  \r\na\r\n0 ;b\r\n"), "a|");
	assert_string_equal(read_after(head, "1 1\r\n"), MALFORMED);
}

static void trailers_are_parsed_like_fields(void **state)
{
	(void)state;
	struct http_end_finder finder = {0};
	struct http_head trailers;

	assert_int_equal(http_parse_trailers(SPAN("\r\nGET"), 64, &trailers), HTTP_COMPLETE);
	assert_int_equal(trailers.bytes.length, 2);
	assert_int_equal(http_parse_trailers(SPAN("A: b\r\n"), 64, &trailers), HTTP_INCOMPLETE);
	assert_int_equal(http_parse_trailers(SPAN("A: b\r\n\r\n"), 7, &trailers),
			 HTTP_HEAD_TOO_LARGE);
	assert_int_equal(http_parse_trailers(SPAN("GET / HTTP"), 64, &trailers), HTTP_MALFORMED);
	assert_int_equal(http_parse_trailers(SPAN("Content-Length: 1\r\n"), 64, &trailers),
			 HTTP_MALFORMED);
	assert_false(http_find_trailers_end(&finder, SPAN("\r")));
	assert_true(http_find_trailers_end(&finder, SPAN("\n")));
}

static void a_chunk_line_is_the_size_in_hexadecimal(void **state)
{
	(void)state;
	char out[HTTP_CHUNK_LINE_BYTES], expected[32];

	for (unsigned bits = 0; bits <= 64; bits++) {
		size_t size = bits ? SIZE_MAX >> (64 - bits) : 0;
		struct span line = {out, http_write_chunk_line(out, size)};

		snprintf(expected, sizeof(expected), "%zx\r\n", size);
		assert_span(line, expected);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_body_ends_where_its_head_says),
		cmocka_unit_test(chunks_are_joined),
		cmocka_unit_test(odd_chunk_framing_is_malformed),
		cmocka_unit_test(extensions_are_bounded_line_by_line),
		cmocka_unit_test(a_server_may_pad_a_chunk_size),
		cmocka_unit_test(trailers_are_parsed_like_fields),
		cmocka_unit_test(a_chunk_line_is_the_size_in_hexadecimal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
