/* The baseline scan, which also gives the verdict on any line that its twin leaves. */
#include "http/scan.h"

size_t http_skip_text(struct span input, size_t offset)
{
	for (; offset + sizeof(__m128i) <= input.length; offset += sizeof(__m128i)) {
		__m128i bytes = _mm_loadu_si128((const __m128i *)(input.data + offset));
		__m128i controls = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(0x1f)), bytes) |
				   _mm_cmpeq_epi8(bytes, _mm_set1_epi8(0x7f));
		__m128i tabs = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\t'));
		unsigned mask = (unsigned)_mm_movemask_epi8(controls & ~tabs);

		if (mask)
			return offset + (unsigned)__builtin_ctz(mask);
	}
	while (offset < input.length && http_is_text(input.data[offset]))
		offset++;
	return offset;
}

/* RFC 9112, section 5. A folded line fails for want of a name. */
static enum http_parse scan_line(struct span input, size_t *offset, struct http_field *field)
{
	size_t line = *offset;
	size_t colon = http_skip(input, line, HTTP_TOKEN);

	if (colon == input.length)
		return HTTP_INCOMPLETE;
	if (colon == line || input.data[colon] != ':')
		return HTTP_MALFORMED;
	*offset = http_skip_text(input, colon + 1);

	struct span value = http_trim(http_slice(input, colon + 1, *offset));
	*field = (struct http_field){(uint16_t)line, (uint16_t)(colon - line),
				     (uint16_t)(value.data - input.data), (uint16_t)value.length};
	return http_expect(input, offset, CRLF);
}

enum http_parse http_scan_fields_baseline(struct span input, size_t offset, struct http_head *head)
{
	enum http_parse result;

	while (offset < input.length && input.data[offset] != '\r') {
		if (head->field_count == HTTP_MAX_FIELDS)
			return HTTP_HEAD_TOO_LARGE;
		result = scan_line(input, &offset, &head->fields[head->field_count]);
		if (result != HTTP_COMPLETE)
			return result;
		head->field_count++;
	}
	result = http_expect(input, &offset, CRLF);
	if (result == HTTP_COMPLETE)
		head->bytes.length = offset;
	return result;
}
