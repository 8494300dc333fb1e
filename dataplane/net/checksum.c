#include "net/checksum.h"

#include <immintrin.h>

#include "net/wire.h"

uint64_t checksum_sum_scalar(const void *data, size_t length)
{
	const uint8_t *bytes = data;
	uint64_t sum = 0;

	for (; length >= 4; bytes += 4, length -= 4) {
		sum += load32(bytes);
		__asm__("" : "+r"(sum)); /* too few turns to gain from being vectorised */
	}
	if (LIKELY(length == 0))
		return sum;
	if (length & 2) {
		sum += load16(bytes);
		bytes += 2;
	}
	return length & 1 ? sum + *bytes : sum;
}

#define AVX2 __attribute__((target("avx2")))
#define VECTOR_BYTES sizeof(__m256i)

/* `whole` may wrap: taking the upper words out of it leaves the exact sum of the lower ones. */
struct lanes {
	__m256i whole;
	__m256i upper;
};

AVX2 static inline void add_vector(struct lanes *lanes, __m256i vector)
{
	lanes->whole = _mm256_add_epi64(lanes->whole, vector);
	lanes->upper = _mm256_add_epi64(lanes->upper, _mm256_srli_epi64(vector, 32));
}

AVX2 static inline __m256i load_vector(const void *bytes)
{
	return _mm256_loadu_si256(bytes);
}

AVX2 uint64_t checksum_sum_avx2(const void *data, size_t length)
{
	static const int8_t last_bytes[2 * VECTOR_BYTES] = {[VECTOR_BYTES... 2 * VECTOR_BYTES - 1] =
								    -1};
	const uint8_t *bytes = data;
	size_t even_length = length & ~(size_t)1;
	struct lanes lanes = {0};

	if (UNLIKELY(length < VECTOR_BYTES))
		return checksum_sum_scalar(data, length);

	/* The last vector overlaps the one before it, and keeps only the bytes that are new. */
	add_vector(&lanes, load_vector(bytes + even_length - VECTOR_BYTES) &
				   load_vector(last_bytes + even_length % VECTOR_BYTES));
#pragma GCC unroll 4
	for (size_t i = 0; i < length / VECTOR_BYTES; i++)
		add_vector(&lanes, load_vector(bytes + i * VECTOR_BYTES));

	__m256i lower = _mm256_sub_epi64(lanes.whole, _mm256_slli_epi64(lanes.upper, 32));
	__m256i four = _mm256_add_epi64(lower, lanes.upper);
	__m128i two =
		_mm_add_epi64(_mm256_castsi256_si128(four), _mm256_extracti128_si256(four, 1));
	uint64_t sum = (uint64_t)_mm_cvtsi128_si64(two) + (uint64_t)_mm_extract_epi64(two, 1);

	return length & 1 ? sum + bytes[even_length] : sum;
}
