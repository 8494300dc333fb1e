/* The small pieces of HTTP's grammar (RFC 9110, section 5.6) that this module's files share. */
#pragma once

#include "http/head.h"

#define CRLF SPAN("\r\n")

enum http_class {
	HTTP_TOKEN = 1,
	HTTP_METHOD = 2, /* a token without lower case, which some backends would fold */
	HTTP_HOST_NAME = 4,
	HTTP_IPV6 = 8,
	HTTP_DIGIT = 16,
	HTTP_FORM_MARK = 32, /* in a query or form, it does not stand for itself */
};

extern const uint8_t http_classes[256];

static inline bool http_is(char c, enum http_class class)
{
	return http_classes[(uint8_t)c] & class;
}

/* The first offset from `offset` whose byte is not of the class, or the length. */
static inline size_t http_skip(struct span text, size_t offset, enum http_class class)
{
	while (offset < text.length && http_is(text.data[offset], class))
		offset++;
	return offset;
}

static inline bool http_is_blank(char c)
{
	return c == ' ' || c == '\t';
}

/* What may stand in a field's value: anything but controls, though a tab may. */
static inline bool http_is_text(char c)
{
	return (uint8_t)c >= ' ' ? c != 0x7f : c == '\t';
}

/* -1 for anything but a hexadecimal digit. */
static inline int http_hex_value(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	c = ascii_lower(c);
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* The byte that a "%XX" at `offset` stands for, or -1. */
static inline int http_escaped_byte(struct span text, size_t offset)
{
	if (text.data[offset] != '%' || text.length - offset < 3)
		return -1;
	int high = http_hex_value(text.data[offset + 1]);
	int low = http_hex_value(text.data[offset + 2]);
	return high < 0 || low < 0 ? -1 : high << 4 | low;
}

static inline char *http_put_escaped(char *out, uint8_t byte)
{
	static const char digits[] = "0123456789ABCDEF";

	return span_put(out, (struct span){(char[]){'%', digits[byte >> 4], digits[byte & 15]}, 3});
}

static inline struct span http_slice(struct span text, size_t start, size_t end)
{
	return (struct span){text.data + start, end - start};
}

static inline bool http_has(struct span text, char c)
{
	return text.length > 0 && memchr(text.data, c, text.length) != NULL;
}

static inline bool http_starts_with(struct span text, struct span start)
{
	return text.length >= start.length && memcmp(text.data, start.data, start.length) == 0;
}

static inline struct span http_trim(struct span text)
{
	while (text.length > 0 && http_is_blank(text.data[0]))
		text = span_after(text, 1);
	while (text.length > 0 && http_is_blank(text.data[text.length - 1]))
		text.length--;
	return text;
}

static inline struct span http_unquote(struct span text)
{
	bool is_quoted =
		text.length >= 2 && text.data[0] == '"' && text.data[text.length - 1] == '"';

	return is_quoted ? http_slice(text, 1, text.length - 1) : text;
}

/* Takes what precedes the first separator, or else everything, off the front of `rest`. */
static inline struct span http_take_until(struct span *rest, char separator)
{
	const char *found = rest->length ? memchr(rest->data, separator, rest->length) : NULL;
	struct span taken = {rest->data, found ? (size_t)(found - rest->data) : rest->length};

	*rest = span_after(*rest, taken.length + (found != NULL));
	return taken;
}

static inline bool http_bytes_fold_to(const char *text, const char *word, size_t count)
{
	uint64_t given = 0, wanted = 0;

	memcpy(&given, text, count);
	memcpy(&wanted, word, count);
	return (given | UINT64_C(0x2020202020202020) >> (64 - 8 * count)) == wanted;
}

/*
 * Compares without regard to case, eight bytes at a time. Exact when `text` has passed the field
 * scan and `word` holds only lower-case letters, digits and "+-./:".
 */
static inline __attribute__((always_inline)) bool http_is_word(struct span text, struct span word)
{
	size_t step = word.length >= 8 ? 8 : word.length >= 4 ? 4 : 1;
	size_t last = word.length - step;

	if (text.length != word.length)
		return false;
	for (size_t i = 0; i < last; i += step)
		if (!http_bytes_fold_to(text.data + i, word.data + i, step))
			return false;
	return http_bytes_fold_to(text.data + last, word.data + last, step);
}

/* Steps over `literal` at `offset`. INCOMPLETE when the input ends while it still agrees. */
static inline enum http_parse http_expect(struct span input, size_t *offset, struct span literal)
{
	struct span rest = span_after(input, *offset);

	if (UNLIKELY(rest.length < literal.length))
		return rest.length == 0 || http_starts_with(literal, rest) ? HTTP_INCOMPLETE
									   : HTTP_MALFORMED;
	if (!http_starts_with(rest, literal))
		return HTTP_MALFORMED;
	*offset += literal.length;
	return HTTP_COMPLETE;
}

static inline enum http_parse http_read_version(struct span input, size_t *offset, bool *is_http10)
{
	*is_http10 = false;
	if (LIKELY(http_expect(input, offset, SPAN("HTTP/1.1")) == HTTP_COMPLETE))
		return HTTP_COMPLETE;
	*is_http10 = true;
	return http_expect(input, offset, SPAN("HTTP/1.0"));
}

/* RFC 9112, section 2.2: some clients end a body with a CRLF that its length does not count. */
static inline enum http_parse http_skip_leading_lines(struct span input, size_t *offset)
{
	for (unsigned lines = 0; *offset < input.length; lines++) {
		if (LIKELY(input.data[*offset] != '\r'))
			return HTTP_COMPLETE;
		if (lines == HTTP_MAX_LEADING_LINES)
			return HTTP_MALFORMED;
		enum http_parse result = http_expect(input, offset, CRLF);
		if (result != HTTP_COMPLETE)
			return result;
	}
	return HTTP_INCOMPLETE;
}

/* A field's offsets have 16 bits, which bounds any limit. */
static inline size_t http_usable_limit(size_t limit)
{
	return MIN(limit, UINT16_MAX);
}

static inline enum http_parse http_within_limit(enum http_parse result, struct span input,
						size_t limit)
{
	return result == HTTP_INCOMPLETE && input.length >= limit ? HTTP_HEAD_TOO_LARGE : result;
}

/* Digits alone, at most 18 of them. */
bool http_parse_decimal(struct span text, uint64_t *number);
char *http_put_decimal(char *out, uint64_t number);
