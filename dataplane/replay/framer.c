#include "replay/framer.h"

#include "http/client.h"
#include "replay/allocate.h"

#define SHORTEST_METHOD_BYTES 3

static bool starts_with(struct span bytes, struct span start)
{
	return bytes.length >= start.length && memcmp(bytes.data, start.data, start.length) == 0;
}

bool starts_like_request(struct span bytes)
{
	size_t method = 0;

	while (method < bytes.length && bytes.data[method] >= 'A' && bytes.data[method] <= 'Z')
		method++;
	bytes = span_after(bytes, method);
	return method >= SHORTEST_METHOD_BYTES &&
	       (starts_with(bytes, SPAN(" /")) || starts_with(bytes, SPAN(" http://")) ||
		starts_with(bytes, SPAN(" * HTTP/1.")));
}

/* A handshake record that holds a ClientHello. */
bool starts_like_tls(struct span bytes)
{
	return starts_with(bytes, SPAN("\x16\x03")) && bytes.length > 5 && bytes.data[5] == 1;
}

size_t preamble_length(struct span bytes)
{
	size_t length;

	return proxy_protocol_parse(bytes, &length, &(struct address){0}) == HTTP_COMPLETE ? length
											   : 0;
}

static void enter(struct framer *framer, enum framer_state state)
{
	deallocate(framer->gathered);
	framer->gathered = NULL;
	framer->gathered_length = 0;
	framer->finder = (struct http_end_finder){0};
	framer->state = state;
}

void framer_clear(struct framer *framer)
{
	enter(framer, FRAMER_LOST);
}

static enum http_parse parse_section(struct framer *framer, struct span bytes,
				     struct http_request *request)
{
	if (framer->state == FRAMER_TRAILERS)
		return http_parse_trailers(bytes, POLICY_MAX_HEAD_BYTES, &request->head);

	request->is_head = false;

	enum http_parse parse = http_parse_request(bytes, POLICY_MAX_HEAD_BYTES, request);
	framer->is_head = request->is_head;
	return parse;
}

/* A section that comes in pieces is parsed again only once it may be whole. */
static enum http_parse read_section(struct framer *framer, struct span piece,
				    struct http_request *request)
{
	if (framer->gathered_length == 0) {
		enum http_parse parse = parse_section(framer, piece, request);

		if (parse != HTTP_INCOMPLETE)
			return parse;
	}
	piece.length = MIN(piece.length, POLICY_MAX_HEAD_BYTES - framer->gathered_length);
	framer->gathered = reallocate(framer->gathered, framer->gathered_length + piece.length);
	span_put(framer->gathered + framer->gathered_length, piece);
	framer->gathered_length += piece.length;

	bool may_be_whole = framer->state == FRAMER_HEAD
				    ? http_find_head_end(&framer->finder, piece)
				    : http_find_trailers_end(&framer->finder, piece);
	if (!may_be_whole && framer->gathered_length < POLICY_MAX_HEAD_BYTES)
		return HTTP_INCOMPLETE;
	return parse_section(framer, (struct span){framer->gathered, framer->gathered_length},
			     request);
}

/* This and the next two return how much of the piece they took. */
static size_t take_section(struct framer *framer, struct span piece)
{
	size_t earlier = framer->gathered_length;
	struct http_request request;
	enum http_parse parse = read_section(framer, piece, &request);

	if (parse != HTTP_COMPLETE) {
		if (parse != HTTP_INCOMPLETE)
			enter(framer, FRAMER_LOST);
		return piece.length;
	}
	if (framer->state == FRAMER_HEAD && request.head.framing != HTTP_NO_BODY) {
		http_body_start(&framer->body, &request.head);
		enter(framer, FRAMER_BODY);
	} else {
		bool upgrades = framer->state == FRAMER_HEAD && request.head.upgrade;

		enter(framer, upgrades ? FRAMER_LOST : FRAMER_BETWEEN);
	}
	return request.head.bytes.length - earlier;
}

static size_t take_body(struct framer *framer, struct span piece)
{
	enum http_body_step step = HTTP_BODY_MORE;
	struct span rest = piece, content;

	while (step == HTTP_BODY_MORE && rest.length > 0)
		step = http_body_read(&framer->body, &rest, &content);
	if (step == HTTP_BODY_MALFORMED) {
		enter(framer, FRAMER_LOST);
		return piece.length;
	}
	if (step != HTTP_BODY_MORE)
		enter(framer, step == HTTP_BODY_END ? FRAMER_BETWEEN : FRAMER_TRAILERS);
	return piece.length - rest.length;
}

static size_t pass_over_body(struct framer *framer, size_t length)
{
	length = MIN(length, framer->body.remaining);
	framer->body.remaining -= length;
	enter(framer, framer->body.remaining ? FRAMER_SKIPPING : FRAMER_BETWEEN);
	return length;
}

struct request_part framer_next(struct framer *framer, struct span *piece)
{
	struct request_part part = {0};

	if (framer->state == FRAMER_LOST && starts_like_request(*piece))
		framer->state = FRAMER_BETWEEN;
	/* Some clients put a line end after a body. */
	if (framer->state == FRAMER_BETWEEN && (*piece->data == '\r' || *piece->data == '\n')) {
		*piece = span_after(*piece, 1);
		return (struct request_part){.is_stray = true};
	}
	if (framer->state == FRAMER_BETWEEN) {
		framer->state = FRAMER_HEAD;
		part.starts = true;
	}

	part.is_stray = !framer_is_in_request(framer);
	part.bytes = *piece;
	if (framer->state == FRAMER_SKIPPING)
		part.bytes.length = pass_over_body(framer, piece->length);
	else if (framer->state == FRAMER_BODY)
		part.bytes.length = take_body(framer, *piece);
	else if (framer->state != FRAMER_LOST)
		part.bytes.length = take_section(framer, *piece);
	part.ends = !part.is_stray && !framer_is_in_request(framer);
	part.is_head = framer->is_head;
	*piece = span_after(*piece, part.bytes.length);
	return part;
}

bool framer_skip(struct framer *framer, uint32_t length)
{
	bool is_spoilt = framer->state == FRAMER_SKIPPING || framer->state == FRAMER_LOST;
	bool is_counted = (framer->state == FRAMER_BODY && framer->body.framing == HTTP_LENGTH) ||
			  framer->state == FRAMER_SKIPPING;

	if (is_counted && length <= framer->body.remaining) {
		pass_over_body(framer, length);
		return !is_spoilt;
	}
	enter(framer, FRAMER_LOST);
	return !is_spoilt || is_counted;
}
