#include "http/body.h"

#include "http/scan.h"

#define MAX_SIZE_DIGITS 16

/* RFC 9112, section 7.1. A body that is not chunked stays in CONTENT until it has ENDED. */
enum state {
	SIZE,
	PADDING,
	EXTENSIONS,
	SIZE_LF,
	CONTENT,
	CONTENT_CR,
	CONTENT_LF,
	ENDED,
	AT_TRAILERS,
	BROKEN,
};

void http_body_start(struct http_body *body, const struct http_head *head)
{
	*body = (struct http_body){
		.remaining = head->framing == HTTP_LENGTH ? head->content_length : 0,
		.framing = (uint8_t)head->framing,
		.state = CONTENT,
		.allows_padding = head->is_response,
	};
	if (head->framing == HTTP_CHUNKED)
		body->state = SIZE;
	else if (head->framing == HTTP_NO_BODY)
		body->state = ENDED;
}

static enum state step_after_size(const struct http_body *body, char c)
{
	if (c == '\r')
		return SIZE_LF;
	if (c == ';')
		return EXTENSIONS;
	return body->allows_padding && http_is_blank(c) ? PADDING : BROKEN;
}

static enum state step_in_size(struct http_body *body, char c)
{
	int digit = http_hex_value(c);

	if (digit < 0)
		return body->line_bytes > 1 ? step_after_size(body, c) : BROKEN;
	body->remaining = body->remaining << 4 | (unsigned)digit;
	return body->line_bytes <= MAX_SIZE_DIGITS && body->remaining <= INT64_MAX ? SIZE : BROKEN;
}

static enum state step(struct http_body *body, char c)
{
	if (body->state <= SIZE_LF && ++body->line_bytes > HTTP_MAX_CHUNK_LINE_BYTES)
		return BROKEN;
	switch (body->state) {
	case SIZE:
		return step_in_size(body, c);
	case PADDING:
		return step_after_size(body, c);
	case EXTENSIONS:
		if (c == '\r')
			return SIZE_LF;
		return http_is_text(c) ? EXTENSIONS : BROKEN;
	case SIZE_LF:
		if (c != '\n')
			return BROKEN;
		body->line_bytes = 0;
		return body->remaining > 0 ? CONTENT : AT_TRAILERS;
	case CONTENT_CR:
		return c == '\r' ? CONTENT_LF : BROKEN;
	default:
		return c == '\n' ? SIZE : BROKEN;
	}
}

static struct span take_content(struct http_body *body, struct span *input)
{
	struct span content = *input;

	if (body->framing != HTTP_UNTIL_CLOSE) {
		content.length = MIN(content.length, body->remaining);
		body->remaining -= content.length;
		if (body->remaining == 0)
			body->state = body->framing == HTTP_CHUNKED ? CONTENT_CR : ENDED;
	}
	*input = span_after(*input, content.length);
	return content;
}

enum http_body_step http_body_read(struct http_body *body, struct span *input, struct span *content)
{
	*content = (struct span){input->data, 0};
	while (input->length > 0 && body->state < ENDED) {
		if (body->state == CONTENT) {
			*content = take_content(body, input);
			break;
		}
		body->state = step(body, input->data[0]);
		*input = span_after(*input, 1);
	}
	switch (body->state) {
	case ENDED:
		return HTTP_BODY_END;
	case AT_TRAILERS:
		return HTTP_BODY_TRAILERS;
	case BROKEN:
		return HTTP_BODY_MALFORMED;
	default:
		return HTTP_BODY_MORE;
	}
}

static bool states_framing(const struct http_head *trailers)
{
	for (unsigned i = 0; i < trailers->field_count; i++)
		if (http_is_word(http_field_name(trailers, i), SPAN("content-length")) ||
		    http_is_word(http_field_name(trailers, i), SPAN("transfer-encoding")))
			return true;
	return false;
}

enum http_parse http_parse_trailers(struct span input, size_t limit, struct http_head *trailers)
{
	limit = http_usable_limit(limit);
	input.length = MIN(input.length, limit);
	if (input.length == 0)
		return http_within_limit(HTTP_INCOMPLETE, input, limit);

	enum http_parse result = http_scan_fields(input, 0, trailers);
	return states_framing(trailers) ? HTTP_MALFORMED : http_within_limit(result, input, limit);
}

size_t http_write_chunk_line(char out[HTTP_CHUNK_LINE_BYTES], size_t content_length)
{
	size_t digits = (size_t)(64 - __builtin_clzll(content_length | 1) + 3) / 4;

	for (size_t i = digits; i > 0; content_length >>= 4)
		out[--i] = "0123456789abcdef"[content_length & 15];
	return (size_t)(span_put(out + digits, CRLF) - out);
}
