#include <stdio.h>

#include "replay/framer.h"
#include "unit/unit.h"

#define GET "GET /a HTTP/1.1\r\nHost: a\r\n\r\n"
#define POST_HEAD "POST /b HTTP/1.1\r\nHost: a\r\nContent-Length: 28\r\n\r\n"
#define CHUNKED_HEAD "PUT /c HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
#define CHUNKED CHUNKED_HEAD "3;x=y\r\nabc\r\n0\r\nSum: 1\r\n\r\n"

_Static_assert(sizeof(GET) - 1 == 28, "POST_HEAD's body can pass for a request");

/* Requests are noted between < and >, and stray bytes are left out. */
struct transcript {
	struct framer framer;
	char text[1024];
};

static void feed(struct transcript *transcript, struct span piece)
{
	while (piece.length > 0) {
		struct request_part part = framer_next(&transcript->framer, &piece);

		if (!part.is_stray)
			sprintf(strchr(transcript->text, '\0'), "%s%.*s%s", part.starts ? "<" : "",
				(int)part.bytes.length, part.bytes.data, part.ends ? ">" : "");
	}
}

static void requests_are_the_same_wherever_the_stream_is_cut(void **state)
{
	struct span stream = SPAN(GET POST_HEAD GET "\r\n" CHUNKED CHUNKED_HEAD "0\r\n\r\n" GET);

	(void)state;
	for (size_t first = 0; first < stream.length; first++) {
		for (size_t second = first; second < stream.length; second++) {
			struct transcript transcript = {0};

			feed(&transcript, (struct span){stream.data, first});
			feed(&transcript, (struct span){stream.data + first, second - first});
			feed(&transcript, span_after(stream, second));
			assert_string_equal(transcript.text,
					    "<" GET "><" POST_HEAD GET "><" CHUNKED
					    "><" CHUNKED_HEAD "0\r\n\r\n><" GET ">");
		}
	}
}

static void a_gap_in_a_counted_body_spoils_only_its_own_request(void **state)
{
	struct transcript transcript = {0};

	(void)state;
	feed(&transcript, SPAN(POST_HEAD "12345678"));
	assert_true(framer_skip(&transcript.framer, 5));
	feed(&transcript, SPAN("GET /"));
	assert_false(framer_skip(&transcript.framer, 5));
	feed(&transcript, SPAN("12345" GET));
	assert_string_equal(transcript.text, "<" POST_HEAD "12345678<" GET ">");
}

static void after_any_other_gap_the_next_request_line_is_awaited(void **state)
{
	struct transcript transcript = {0};

	(void)state;
	feed(&transcript, SPAN("GET /a HT"));
	assert_true(framer_skip(&transcript.framer, 5));
	feed(&transcript, SPAN("Host: a\r\n\r\n"));
	feed(&transcript, SPAN(GET));
	assert_string_equal(transcript.text, "<GET /a HT<" GET ">");
}

static void an_endless_head_is_one_request_and_is_not_kept(void **state)
{
	struct framer framer = {0};
	struct span piece = SPAN("GET /a HTTP/1.1\r\nX: ");
	static char filler[1000];
	unsigned ends = 0;

	(void)state;
	memset(filler, 'x', sizeof(filler));
	assert_true(framer_next(&framer, &piece).starts);
	for (int i = 0; i < 100; i++)
		ends += framer_next(&framer, &(struct span){filler, sizeof(filler)}).ends;
	assert_int_equal(ends, 1);
	assert_null(framer.gathered);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requests_are_the_same_wherever_the_stream_is_cut),
		cmocka_unit_test(a_gap_in_a_counted_body_spoils_only_its_own_request),
		cmocka_unit_test(after_any_other_gap_the_next_request_line_is_awaited),
		cmocka_unit_test(an_endless_head_is_one_request_and_is_not_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
