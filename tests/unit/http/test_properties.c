#include "messages.h"
#include "properties.h"

#include <stdlib.h>

#define MUTANTS 4000

typedef const char *property(struct span input, size_t cut);

static const char form_post[] =
	"POST /buy/./%34%32;a?sku=42&b=%20 HTTP/1.1\r\nHost: shop.example:80\r\nX-Sku: 42\r\n"
	"Cookie: a=1; uid=ann\r\nContent-Type: application/x-www-form-urlencoded\r\n"
	"Connection: keep-alive, X-Sku\r\nExpect: 100-continue\r\nContent-Length: "
	"6\r\n\r\nsku=42GET";

static const char chunked_put[] =
	"\r\nPUT http://[::1]:80/a/../b HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n"
	"X-Forwarded-For: 198.18.0.7\r\n\r\n3;a=b\r\nabc\r\n1\r\nd\r\n0\r\nDigest: a\r\n\r\n";

static const char *const requests[] = {
	form_post,
	chunked_put,
	"GET /chat HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
	"\r\n\r\n\r\n\r\nOPTIONS * HTTP/1.0\r\n\r\n",
};

static const char *const responses[] = {
	"HTTP/1.1 200 OK\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\nContent-Length: 3\r\n\r\nabcHTTP",
	"HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n3 \r\nabc\r\n0\r\nDigest: a\r\n\r\n",
	"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\nabc",
	"\r\nHTTP/1.0 404 Not Found\r\nConnection: keep-alive, A\r\nA: b\r\n\r\nabc",
};

static void assert_holds(property *broken_by, struct span text, size_t cut)
{
	const char *broken = broken_by(exact_copy(text), cut);

	if (broken)
		fail_msg("%s\nis broken, cut at %zu, by\n%s", broken, cut, string_of(text));
}

static void cut_everywhere(property *broken_by, const char *text)
{
	for (size_t cut = 0; cut <= strlen(text); cut++)
		assert_holds(broken_by, span_of(text), cut);
}

static void a_message_reads_the_same_cut_at_any_byte(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(requests); i++) {
		assert_int_equal(parse_result(requests[i]), HTTP_COMPLETE);
		cut_everywhere(broken_by_request, requests[i]);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(responses); i++) {
		parsed_response(responses[i], false);
		cut_everywhere(broken_by_response, responses[i]);
	}
}

/* Replaces up to three bytes with one odd byte or a run from elsewhere in the message. */
static struct span mutate(char *out, struct span text, unsigned *seed)
{
	static const char odd_bytes[] = "\r\n\t :;,%/\\.?#*_0a\x7f\xff";
	size_t start = rand_r(seed) % (text.length + 1), removed = rand_r(seed) % 4;
	struct span inserted = span_after(text, rand_r(seed) % (text.length + 1));
	size_t run = rand_r(seed) % 32;

	inserted.length = MIN(inserted.length, run);
	if (rand_r(seed) % 2)
		inserted = (struct span){&odd_bytes[rand_r(seed) % sizeof(odd_bytes)], 1};

	char *end = span_put(span_put(out, (struct span){text.data, start}), inserted);
	end = span_put(end, span_after(text, MIN(start + removed, text.length)));
	return (struct span){out, end - out};
}

static void mutate_often(property *broken_by, const char *text)
{
	char first[512], second[512];
	unsigned seed = 1;

	for (unsigned i = 0; i < MUTANTS; i++) {
		struct span mutant = mutate(first, span_of(text), &seed);

		assert_holds(broken_by, mutant, rand_r(&seed));
		mutant = mutate(second, mutant, &seed);
		assert_holds(broken_by, mutant, rand_r(&seed));
	}
}

static void damaged_messages_keep_every_property(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(requests); i++)
		mutate_often(broken_by_request, requests[i]);
	for (size_t i = 0; i < ARRAY_LENGTH(responses); i++)
		mutate_often(broken_by_response, responses[i]);
}

static void the_longest_target_is_still_forwarded(void **state)
{
	(void)state;
	assert_holds(
		broken_by_request,
		span_of(repeated("GET http://a?", "a", HTTP_MAX_TARGET_BYTES - strlen("http://a?"),
				 " HTTP/1.0\r\n\r\n")),
		0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_message_reads_the_same_cut_at_any_byte),
		cmocka_unit_test(damaged_messages_keep_every_property),
		cmocka_unit_test(the_longest_target_is_still_forwarded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
