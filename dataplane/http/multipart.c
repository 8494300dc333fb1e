/*
 * multipart/form-data (RFC 7578). Parsers differ widely on anything but what browsers and common
 * libraries write, so the rest is ambiguous.
 */
#include "http/media.h"
#include "http/scan.h"
#include "http/search.h"

#define MAX_BOUNDARY_BYTES 70
#define DASHES SPAN("--")

struct part {
	struct span name;
	struct span content_type;
	struct span content;
	bool has_name;
	bool is_opaque; /* a file, or in a transfer encoding */
};

static bool read_disposition(struct span rest, struct part *part)
{
	struct span name, value;

	if (part->has_name ||
	    !http_is_word(http_trim(http_take_until(&rest, ';')), SPAN("form-data")))
		return false;
	while (rest.length > 0) {
		if (!http_take_parameter(&rest, &name, &value))
			return false;
		if (http_is_word(name, SPAN("filename")) ||
		    span_equal_any_case(name, SPAN("filename*"))) {
			part->is_opaque = true;
		} else if (http_is_word(name, SPAN("name")) && !part->has_name) {
			part->has_name = true;
			part->name = value;
		} else {
			return false;
		}
	}
	/* Some parsers undo backslashes and the encoded words of mail. */
	return part->has_name && !http_has(part->name, '\\') &&
	       !http_starts_with(part->name, SPAN("=?"));
}

static bool is_unencoded(struct span encoding)
{
	return http_is_word(encoding, SPAN("binary")) || http_is_word(encoding, SPAN("8bit")) ||
	       http_is_word(encoding, SPAN("7bit"));
}

static bool read_part(struct span text, struct part *part)
{
	struct http_head head;

	if (http_scan_fields(http_slice(text, 0, http_usable_limit(text.length)), 0, &head) !=
	    HTTP_COMPLETE)
		return false;

	/* The last CRLF belongs to the next delimiter, and may also be the head's blank line. */
	size_t end = MAX(head.bytes.length, text.length - CRLF.length);
	*part = (struct part){.content_type = SPAN(""),
			      .content = http_slice(text, head.bytes.length, end)};
	for (unsigned i = 0; i < head.field_count; i++) {
		struct span name = http_field_name(&head, i), value = http_field_value(&head, i);

		if (http_is_word(name, SPAN("content-disposition"))) {
			if (!read_disposition(value, part))
				return false;
		} else if (http_is_word(name, SPAN("content-type"))) {
			part->is_opaque |= part->content_type.length > 0;
			part->content_type = value;
		} else if (http_is_word(name, SPAN("content-transfer-encoding"))) {
			part->is_opaque |= !is_unencoded(value);
		}
	}
	return part->has_name;
}

static bool is_plain_text(const struct part *part)
{
	struct http_media media;

	return !part->is_opaque && http_read_media(part->content_type, &media) &&
	       http_charset_is_readable(media.charset, part->content, part->content);
}

static bool search_part(struct http_search *search, struct span text, struct span *charset)
{
	struct part part;

	if (!read_part(text, &part))
		return false;
	/* Section 4.6: this field names the charset of the others. */
	if (span_equal(part.name, SPAN("_charset_"))) {
		if (charset->length > 0 && !span_equal(*charset, part.content))
			return false;
		*charset = part.content;
	}

	enum http_likeness likeness = http_compare_form_name(part.name, search->name);
	if (likeness == HTTP_OTHER_KEY)
		return true;
	http_search_offer(search, part.content);
	return likeness == HTTP_SAME_KEY && is_plain_text(&part);
}

/* Takes what precedes the next delimiter, which must start a line, and the delimiter itself. */
static bool take_until_delimiter(struct span *rest, struct span delimiter, struct span *before)
{
	const char *found = memmem(rest->data, rest->length, delimiter.data, delimiter.length);

	if (!found)
		return false;
	*before = http_slice(*rest, 0, (size_t)(found - rest->data));
	*rest = span_after(*rest, before->length + delimiter.length);
	return before->length == 0 || (before->length >= CRLF.length &&
				       memcmp(found - CRLF.length, CRLF.data, CRLF.length) == 0);
}

/* RFC 2046, section 5.1.1. */
static bool search_parts(struct http_search *search, struct span rest, struct span delimiter)
{
	struct span text, charset = SPAN("");

	/* Some parsers read a preamble or an epilogue as one more part. */
	if (!take_until_delimiter(&rest, delimiter, &text) || http_has(text, ':'))
		return false;
	while (http_starts_with(rest, CRLF)) {
		rest = span_after(rest, CRLF.length);
		if (!take_until_delimiter(&rest, delimiter, &text) ||
		    !search_part(search, text, &charset))
			return false;
	}
	return http_starts_with(rest, DASHES) && !http_has(rest, ':') &&
	       http_charset_is_readable(charset, search->value, search->value);
}

void http_search_multipart(struct http_search *search, struct span body, struct span boundary)
{
	char delimiter[sizeof("--") + MAX_BOUNDARY_BYTES];

	if (boundary.length == 0 || boundary.length > MAX_BOUNDARY_BYTES) {
		http_search_give_up(search);
		return;
	}

	char *end = span_put(span_put(delimiter, DASHES), boundary);
	if (!search_parts(search, body, (struct span){delimiter, (size_t)(end - delimiter)}))
		http_search_give_up(search);
}
