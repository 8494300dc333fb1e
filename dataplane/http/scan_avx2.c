/*
 * The AVX2 scan. Line ends come from a bit mask of each 64 bytes, so no line waits for the one
 * before it. It takes lines that are plainly right, and leaves the rest to the baseline.
 */
#include <immintrin.h>

#include "http/scan.h"

#define AVX2 __attribute__((target("avx2,bmi,bmi2")))
#define VECTOR_BYTES sizeof(__m256i)
#define BLOCK_BYTES (2 * VECTOR_BYTES)

AVX2 static inline uint32_t controls_in_vector(const char *data)
{
	__m256i bytes = _mm256_loadu_si256((const __m256i *)data);
	__m256i low = _mm256_cmpeq_epi8(_mm256_min_epu8(bytes, _mm256_set1_epi8(0x1f)), bytes);

	return (uint32_t)_mm256_movemask_epi8(low |
					      _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(0x7f)));
}

/* A bit for each control byte from `offset`. Near the end, the load moves back to stay inside. */
AVX2 static inline uint64_t controls_in_block(struct span input, size_t offset)
{
	size_t start = MIN(offset, input.length - BLOCK_BYTES);
	uint64_t mask = controls_in_vector(input.data + start) |
			(uint64_t)controls_in_vector(input.data + start + VECTOR_BYTES) << 32;

	return mask >> (offset - start);
}

/* A byte's low half picks a column of the ASCII chart, and its high half one row's bit in it. */
AVX2 static inline uint32_t non_tokens_in_vector(const char *data)
{
	const __m256i token_rows = _mm256_broadcastsi128_si256(
		_mm_set_epi64x(0x70f454d054f4f8f8, (long long)0xfcfcfcfcfcf8fce8));
	const __m256i row_bits =
		_mm256_broadcastsi128_si256(_mm_set_epi64x(0, (long long)0x8040201008040201));
	__m256i bytes = _mm256_loadu_si256((const __m256i *)data);
	__m256i rows = _mm256_srli_epi16(bytes, 4) & _mm256_set1_epi8(0x0f);
	__m256i hits = _mm256_shuffle_epi8(token_rows, bytes) & _mm256_shuffle_epi8(row_bits, rows);

	return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(hits, _mm256_setzero_si256()));
}

/* The line must be known to end within the input. */
AVX2 static inline size_t find_name_end(struct span input, size_t line)
{
	size_t start = MIN(line, input.length - VECTOR_BYTES);
	uint32_t mask = non_tokens_in_vector(input.data + start) >> (line - start);

	return LIKELY(mask) ? line + _tzcnt_u32(mask)
			    : http_skip(input, line + VECTOR_BYTES, HTTP_TOKEN);
}

AVX2 static inline bool take_field(struct span input, size_t line, size_t end,
				   struct http_field *field)
{
	size_t colon = find_name_end(input, line);
	struct span value = http_slice(input, colon + 2, end);

	if (UNLIKELY(colon == line))
		return false;
	if (UNLIKELY(memcmp(input.data + colon, ": ", 2) != 0 || (uint8_t)value.data[0] <= ' ' ||
		     (uint8_t)input.data[end - 1] <= ' ')) {
		if (input.data[colon] != ':')
			return false;
		value = http_trim(http_slice(input, colon + 1, end));
	}
	*field = http_field_at(input, line, colon, value);
	return true;
}

AVX2 enum http_parse http_scan_fields_avx2(struct span input, size_t offset, struct http_head *head)
{
	struct http_field *field = &head->fields[head->field_count];
	size_t line = offset;

	if (input.length < BLOCK_BYTES)
		return http_scan_fields_baseline(input, offset, head);
	for (size_t block = offset; block < input.length; block += BLOCK_BYTES) {
		uint64_t taken_lf = line > block;
		uint64_t controls = controls_in_block(input, block) & ~taken_lf;

		for (; controls; controls = _blsr_u64(controls)) {
			size_t end = block + _tzcnt_u64(controls);

			if (UNLIKELY(end + 1 == input.length ||
				     memcmp(input.data + end, "\r\n", 2) != 0)) {
				if (input.data[end] == '\t')
					continue;
				goto leave_the_rest;
			}
			if (end == line) {
				head->field_count = (uint16_t)(field - head->fields);
				head->bytes.length = end + 2;
				return HTTP_COMPLETE;
			}
			if (UNLIKELY(field == head->fields + HTTP_MAX_FIELDS ||
				     !take_field(input, line, end, field)))
				goto leave_the_rest;
			field++;
			line = end + 2;
			controls = _blsr_u64(controls);
		}
	}
leave_the_rest:
	head->field_count = (uint16_t)(field - head->fields);
	return http_scan_fields_baseline(input, line, head);
}
