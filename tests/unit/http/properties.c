#include "properties.h"

#include <stdlib.h>

#include "http/body.h"
#include "http/forward.h"
#include "http/lookup.h"
#include "http/scan.h"

#define LIMIT 32768
/* A forwarded head gains up to this many fields, which our own parser then counts. */
#define ADDED_FIELDS 5

static struct span prefix(struct span input, size_t length)
{
	return (struct span){input.data, length};
}

static const char *twins_differ(struct span input, size_t offset)
{
	struct http_head baseline = {.bytes = input}, avx2 = {.bytes = input};

	if (!http_can_scan_with_avx2())
		return NULL;
	REQUIRE(http_scan_fields_baseline(input, offset, &baseline) ==
		http_scan_fields_avx2(input, offset, &avx2));
	REQUIRE(baseline.bytes.length == avx2.bytes.length);
	REQUIRE(baseline.field_count == avx2.field_count);
	REQUIRE(memcmp(baseline.fields, avx2.fields, avx2.field_count * sizeof(avx2.fields[0])) ==
		0);
	return NULL;
}

struct parses {
	enum http_parse whole, of_prefix, limited;
	size_t head_length; /* if the whole is COMPLETE */
};

/* A verdict never changes with more bytes, and the end finder neither runs ahead nor lags. */
static const char *cut_matters(struct span input, size_t cut, struct parses parses)
{
	struct http_end_finder finder = {0};
	bool found_in_prefix = http_find_head_end(&finder, prefix(input, cut));
	bool found_in_whole = http_find_head_end(&finder, span_after(input, cut));

	REQUIRE(parses.of_prefix == HTTP_INCOMPLETE || parses.of_prefix == parses.whole);
	REQUIRE(parses.limited != HTTP_INCOMPLETE);
	REQUIRE((parses.limited == HTTP_COMPLETE) == (parses.of_prefix == HTTP_COMPLETE));
	REQUIRE(!found_in_prefix || parses.of_prefix != HTTP_INCOMPLETE);
	REQUIRE(!found_in_whole || parses.whole != HTTP_INCOMPLETE);
	if (parses.whole == HTTP_COMPLETE) {
		REQUIRE(found_in_whole);
		REQUIRE(found_in_prefix == (cut >= parses.head_length));
		REQUIRE(found_in_prefix == (parses.of_prefix == HTTP_COMPLETE));
	}
	return NULL;
}

static const char *trailers_break(struct span input)
{
	struct http_end_finder finder = {0};
	struct http_head trailers, again;
	enum http_parse result = http_parse_trailers(input, LIMIT, &trailers);
	bool found = http_find_trailers_end(&finder, input);

	REQUIRE(found ? result != HTTP_INCOMPLETE : result != HTTP_COMPLETE);
	if (result != HTTP_COMPLETE)
		return NULL;

	FREED_ON_RETURN char *out = malloc(trailers.bytes.length + HTTP_FORWARD_GROWTH_BYTES);
	struct span section = span_after((struct span){out, http_forward_trailers(out, &trailers)},
					 strlen("0\r\n"));
	REQUIRE(http_parse_trailers(section, LIMIT, &again) == HTTP_COMPLETE);
	REQUIRE(again.bytes.length == section.length && again.field_count <= trailers.field_count);
	return NULL;
}

struct body_reading {
	enum http_body_step step;
	size_t taken, content_length;
	char *content;
};

static const char *read_body(const struct http_head *head, struct span input, size_t piece_bytes,
			     struct body_reading *reading)
{
	struct http_body body;
	struct span piece, content;

	http_body_start(&body, head);
	do {
		size_t given = MIN(piece_bytes, input.length - reading->taken);

		piece = (struct span){input.data + reading->taken, given};
		reading->step = http_body_read(&body, &piece, &content);
		REQUIRE(reading->step != HTTP_BODY_MORE || given == 0 || piece.length < given);
		reading->taken += given - piece.length;
		span_put(reading->content + reading->content_length, content);
		reading->content_length += content.length;
	} while (reading->step == HTTP_BODY_MORE && reading->taken < input.length);
	piece = prefix(input, 0);
	REQUIRE(http_body_read(&body, &piece, &content) == reading->step);
	return NULL;
}

static const char *body_breaks(const struct http_head *head, struct span input, size_t cut)
{
	static char room[2 * LIMIT];
	struct body_reading whole = {.content = room}, pieces = {.content = room + input.length};

	REQUIRE_UNBROKEN(read_body(head, input, SIZE_MAX, &whole));
	REQUIRE_UNBROKEN(read_body(head, input, cut % 16 + 1, &pieces));
	REQUIRE(whole.step == pieces.step && whole.taken == pieces.taken);
	REQUIRE(span_equal((struct span){whole.content, whole.content_length},
			   (struct span){pieces.content, pieces.content_length}));
	if (head->framing == HTTP_LENGTH)
		REQUIRE(whole.content_length == MIN(head->content_length, input.length));
	return whole.step == HTTP_BODY_TRAILERS ? trailers_break(span_after(input, whole.taken))
						: NULL;
}

static bool holds(struct span text, const char *part)
{
	return memmem(text.data, text.length, part, strlen(part)) != NULL;
}

static const char *path_breaks(struct span path)
{
	FREED_ON_RETURN char *room = malloc(MAX(path.length, 1));
	struct http_scratch scratch = {room, 0, path.length};
	struct span normal;

	if (span_equal(path, SPAN("*")) || !http_normal_path(path, &scratch, &normal))
		return NULL;
	REQUIRE(normal.data[0] == '/' &&
		(normal.length == 1 || normal.data[normal.length - 1] != '/'));
	REQUIRE(!holds(normal, "//") && !holds(normal, "/./") && !holds(normal, "/../"));
	REQUIRE(!http_has(normal, '\\') && !http_has(normal, '\0'));
	return NULL;
}

/* What the judge reads in a request, it would also read in what the backend gets. */
static const char *keys_differ(const struct http_request *request, const struct http_request *again,
			       enum source_kind kind, struct span name)
{
	static char room[4 * LIMIT];
	struct http_scratch scratch = {room, 0, sizeof(room)};
	struct http_lookup_input before = {request, SPAN("sku=1"), 1};
	struct http_lookup_input after = {again, SPAN("sku=1"), 1};
	struct span judged, served;
	enum http_lookup result = http_lookup(&before, kind, name, &scratch, &judged);

	REQUIRE(result == http_lookup(&after, kind, name, &scratch, &served));
	REQUIRE(result != HTTP_FOUND || span_equal(judged, served));
	return NULL;
}

static const char *forwarded_request_differs(const struct http_request *request, bool is_trusted)
{
	const struct http_head *head = &request->head;
	struct http_origin origin = {.is_trusted = is_trusted, .listener.port = 80};
	FREED_ON_RETURN char *out = malloc(head->bytes.length + HTTP_FORWARD_GROWTH_BYTES);
	struct span forwarded = {out, http_forward_request(out, request, &origin)};
	struct http_request again;

	if (head->field_count + ADDED_FIELDS > HTTP_MAX_FIELDS)
		return NULL;
	REQUIRE(http_parse_request(forwarded, SIZE_MAX, &again) == HTTP_COMPLETE);
	REQUIRE(again.head.bytes.length == forwarded.length);
	REQUIRE(again.head.framing == head->framing && again.head.upgrade == head->upgrade);
	REQUIRE(again.head.content_length == head->content_length);
	REQUIRE(again.head.keep_alive == !http_body_may_go_unread(request));
	REQUIRE(!again.head.is_http10 && !again.expects_continue);
	REQUIRE(span_equal(again.method, request->method) &&
		span_equal(again.query, request->query));
	REQUIRE(span_equal(again.path, request->path.length ? request->path : SPAN("/")));
	REQUIRE(request->host.length == 0 || span_equal(again.host, request->host));
	REQUIRE_UNBROKEN(keys_differ(request, &again, SOURCE_HEADER, SPAN("X-Sku")));
	REQUIRE_UNBROKEN(keys_differ(request, &again, SOURCE_COOKIE, SPAN("uid")));
	REQUIRE_UNBROKEN(keys_differ(request, &again, SOURCE_QUERY, SPAN("sku")));
	return keys_differ(request, &again, SOURCE_FORM, SPAN("sku"));
}

const char *broken_by_request(struct span input, size_t cut)
{
	struct http_request request;
	struct parses parses = {0};

	input.length = MIN(input.length, LIMIT - 1);
	cut %= input.length + 1;
	parses.limited = http_parse_request(input, cut, &request);
	parses.of_prefix = http_parse_request(prefix(input, cut), LIMIT, &request);
	parses.whole = http_parse_request(input, LIMIT, &request);
	if (parses.whole == HTTP_COMPLETE)
		parses.head_length = request.head.bytes.length;
	REQUIRE_UNBROKEN(cut_matters(input, cut, parses));
	REQUIRE_UNBROKEN(twins_differ(input, cut));
	if (parses.whole != HTTP_COMPLETE)
		return NULL;
	if (request.head.field_count > 0)
		REQUIRE_UNBROKEN(twins_differ(input, request.head.fields[0].name_offset));
	REQUIRE_UNBROKEN(path_breaks(request.path));
	REQUIRE_UNBROKEN(forwarded_request_differs(&request, cut % 2));
	return body_breaks(&request.head, span_after(input, parses.head_length), cut);
}

static const char *forwarded_response_differs(const struct http_response *response, bool was_head)
{
	const struct http_head *head = &response->head;
	struct http_recipient recipient = {
		.framing = head->framing == HTTP_UNTIL_CLOSE ? HTTP_CHUNKED : head->framing,
		.keep_alive = true,
	};
	FREED_ON_RETURN char *out = malloc(head->bytes.length + HTTP_FORWARD_GROWTH_BYTES);
	struct span forwarded = {out, http_forward_response(out, response, &recipient)};
	struct http_response again;

	if (head->field_count + ADDED_FIELDS > HTTP_MAX_FIELDS)
		return NULL;
	REQUIRE(http_parse_response(forwarded, SIZE_MAX, was_head, &again) == HTTP_COMPLETE);
	REQUIRE(again.head.bytes.length == forwarded.length);
	REQUIRE(again.status == response->status && span_equal(again.reason, response->reason));
	REQUIRE(again.head.framing == recipient.framing && again.head.upgrade == head->upgrade);
	REQUIRE(again.status < 200 || again.head.content_length == head->content_length);
	REQUIRE(again.head.keep_alive);
	return NULL;
}

const char *broken_by_response(struct span input, size_t cut)
{
	struct http_response response;
	struct parses parses = {0};
	bool was_head = cut % 8 == 0;

	input.length = MIN(input.length, LIMIT - 1);
	cut %= input.length + 1;
	parses.limited = http_parse_response(input, cut, was_head, &response);
	parses.of_prefix = http_parse_response(prefix(input, cut), LIMIT, was_head, &response);
	parses.whole = http_parse_response(input, LIMIT, was_head, &response);
	if (parses.whole == HTTP_COMPLETE)
		parses.head_length = response.head.bytes.length;
	REQUIRE_UNBROKEN(cut_matters(input, cut, parses));
	if (parses.whole != HTTP_COMPLETE)
		return NULL;
	REQUIRE_UNBROKEN(forwarded_response_differs(&response, was_head));
	return body_breaks(&response.head, span_after(input, parses.head_length), cut);
}
