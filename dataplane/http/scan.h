/*
 * Finds and checks the lines of a field section, many bytes at a time. No load reaches past the
 * input. SSE2 is part of every x86-64 processor; AVX2 is used where it is found.
 */
#pragma once

#include <emmintrin.h>

#include "http/syntax.h"

/* The first offset from `offset` whose byte cannot stand in a field's value, or the length. */
size_t http_skip_text(struct span input, size_t offset);

static inline bool http_ends_target_part(char c, char separator)
{
	return (uint8_t)c <= ' ' || c == 0x7f || c == '#' || c == separator;
}

/* Likewise for a request target, stopping also at `separator`. */
static inline size_t http_skip_target(struct span input, size_t offset, char separator)
{
	for (; offset + sizeof(__m128i) <= input.length; offset += sizeof(__m128i)) {
		__m128i bytes = _mm_loadu_si128((const __m128i *)(input.data + offset));
		__m128i stops = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(' ')), bytes) |
				_mm_cmpeq_epi8(bytes, _mm_set1_epi8(0x7f)) |
				_mm_cmpeq_epi8(bytes, _mm_set1_epi8('#')) |
				_mm_cmpeq_epi8(bytes, _mm_set1_epi8(separator));
		unsigned mask = (unsigned)_mm_movemask_epi8(stops);

		if (mask)
			return offset + (unsigned)__builtin_ctz(mask);
	}
	while (offset < input.length && !http_ends_target_part(input.data[offset], separator))
		offset++;
	return offset;
}

static inline __m128i http_bytes_between(__m128i bytes, char first, char last)
{
	return _mm_cmplt_epi8(_mm_add_epi8(bytes, _mm_set1_epi8((char)(INT8_MIN - first))),
			      _mm_set1_epi8((char)(INT8_MIN + last - first + 1)));
}

/* The length of the host name at the front of `text`. */
static inline size_t http_skip_host_name(struct span text)
{
	size_t offset = 0;

	for (; offset + sizeof(__m128i) <= text.length; offset += sizeof(__m128i)) {
		__m128i bytes = _mm_loadu_si128((const __m128i *)(text.data + offset));
		__m128i allowed = http_bytes_between(bytes | _mm_set1_epi8(0x20), 'a', 'z') |
				  http_bytes_between(bytes, '0', '9') |
				  http_bytes_between(bytes, '-', '.') |
				  _mm_cmpeq_epi8(bytes, _mm_set1_epi8('_'));
		unsigned mask = (unsigned)_mm_movemask_epi8(allowed);

		if (mask != 0xffff)
			return offset + (unsigned)__builtin_ctz(~mask);
	}
	return http_skip(text, offset, HTTP_HOST_NAME);
}

/* The twins behind http_scan_fields. Each adds to the fields that the head already has. */
enum http_parse http_scan_fields_baseline(struct span input, size_t offset, struct http_head *head);
enum http_parse http_scan_fields_avx2(struct span input, size_t offset, struct http_head *head);

static inline bool http_can_scan_with_avx2(void)
{
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
	       __builtin_cpu_supports("bmi2");
}

/*
 * Reads field lines from `offset` through the blank line, in at most 65,535 bytes of input.
 * Whatever the result, the head holds the whole and well-formed lines that came before it.
 */
static inline enum http_parse http_scan_fields(struct span input, size_t offset,
					       struct http_head *head)
{
	head->bytes = input;
	head->field_count = 0;
	memset(head->withheld, 0, sizeof(head->withheld));
	return LIKELY(http_can_scan_with_avx2()) ? http_scan_fields_avx2(input, offset, head)
						 : http_scan_fields_baseline(input, offset, head);
}
