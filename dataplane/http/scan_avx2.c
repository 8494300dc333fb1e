/*
 * The AVX2 scan. Line ends come from a bit mask of each 64 bytes, so no line waits for the one
 * before it. It takes plain lines, "Name: value" in ASCII, and leaves any others to the baseline.
 */
#include <immintrin.h>

#include "http/scan.h"

#define AVX2 __attribute__((target("avx2,bmi,bmi2")))
#define VECTOR_BYTES sizeof(__m256i)
#define BLOCK_BYTES (2 * VECTOR_BYTES)
#define MOST_LINES_IN_BLOCK (BLOCK_BYTES / strlen("a: b\r\n") + 1)

/* GCC keeps this form in a register, but builds _mm256_set1_epi8 anew in each turn of a loop. */
AVX2 static inline __m256i all_bytes(char value)
{
	return _mm256_broadcastsi128_si256(_mm_set1_epi8(value));
}

/* Adding one makes DEL negative, like the bytes above it; the subtraction does so for controls. */
AVX2 static inline uint64_t unprintables_in_vector(const char *data)
{
	__m256i next = _mm256_add_epi8(_mm256_loadu_si256((const __m256i *)data), all_bytes(1));

	return (uint32_t)_mm256_movemask_epi8(_mm256_subs_epi8(next, all_bytes(' ' + 1)));
}

AVX2 static inline uint64_t unprintables_in_block(const char *data)
{
	return unprintables_in_vector(data) | unprintables_in_vector(data + VECTOR_BYTES) << 32;
}

/* A byte's low half picks a column of the ASCII chart, and its high half one row's bit in it. */
AVX2 static inline uint32_t non_tokens_in_vector(const char *data)
{
	const __m256i token_rows = _mm256_broadcastsi128_si256(
		_mm_set_epi64x(0x70f454d054f4f8f8, (long long)0xfcfcfcfcfcf8fce8));
	const __m256i row_bits =
		_mm256_broadcastsi128_si256(_mm_set_epi64x(0, (long long)0x8040201008040201));
	__m256i bytes = _mm256_loadu_si256((const __m256i *)data);
	__m256i rows = _mm256_srli_epi16(bytes, 4) & all_bytes(0x0f);
	__m256i hits = _mm256_shuffle_epi8(token_rows, bytes) & _mm256_shuffle_epi8(row_bits, rows);

	return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(hits, _mm256_setzero_si256()));
}

/* `end` is the line's first unprintable byte, and not the last byte of the input. */
AVX2 static inline bool take_plain_line(struct span input, size_t line, size_t end,
					struct http_field *field)
{
	const char *data = input.data;
	size_t last_vector = input.length - VECTOR_BYTES;

	if (UNLIKELY(memcmp(data + end, "\r\n", 2) != 0))
		return false;

	size_t name_length =
		_tzcnt_u32(LIKELY(line <= last_vector) ? non_tokens_in_vector(data + line)
						       : non_tokens_in_vector(data + last_vector) >>
								 (line - last_vector));
	size_t value = line + name_length + 2;

	field->name_offset = (uint16_t)line;
	field->value_offset = (uint16_t)value;
	if (UNLIKELY(name_length == 0 || memcmp(data + value - 2, ": ", 2) != 0 ||
		     data[value] == ' ' || data[end - 1] == ' '))
		return false;
	field->name_length = (uint16_t)name_length;
	field->value_length = (uint16_t)(end - value);
	return true;
}

/* Returns the offset of the first line that it leaves. */
AVX2 static inline size_t take_plain_lines(struct span input, size_t line, struct http_field **next,
					   const struct http_field *last_with_room)
{
	/* Near the end a load moves back, and leaves out the last byte: a CR needs one after it. */
	size_t last_block = input.length - 1 - BLOCK_BYTES;

	for (size_t block = line; block < input.length - 1 && *next <= last_with_room;
	     block += BLOCK_BYTES) {
		uint64_t ends = LIKELY(block <= last_block)
					? unprintables_in_block(input.data + block)
					: unprintables_in_block(input.data + last_block) >>
						  (block - last_block);
		uint64_t taken_lf = line > block;

		for (ends &= ~taken_lf; ends; ends = _blsr_u64(_blsr_u64(ends))) {
			size_t end = block + _tzcnt_u64(ends);

			if (!take_plain_line(input, line, end, *next))
				return line;
			++*next;
			line = end + 2;
		}
	}
	return line;
}

AVX2 enum http_parse http_scan_fields_avx2(struct span input, size_t offset, struct http_head *head)
{
	if (LIKELY(input.length > BLOCK_BYTES)) {
		struct http_field *next = &head->fields[head->field_count];

		offset = take_plain_lines(input, offset, &next,
					  &head->fields[HTTP_MAX_FIELDS - MOST_LINES_IN_BLOCK - 1]);
		head->field_count = (uint16_t)(next - head->fields);
	}
	if (UNLIKELY(!http_starts_with(span_after(input, offset), CRLF)))
		return http_scan_fields_baseline(input, offset, head);
	head->bytes.length = offset + 2;
	return HTTP_COMPLETE;
}
