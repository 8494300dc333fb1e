#include "net/checksum.h"

#include <immintrin.h>

#include "net/wire.h"

uint64_t checksum_sum_scalar(const void *data, size_t length)
{
	const uint8_t *bytes = data;
	uint64_t sum = 0;

	for (; length >= 8; bytes += 8, length -= 8)
		sum += (uint64_t)load32(bytes) + load32(bytes + 4);
	if (length & 4) {
		sum += load32(bytes);
		bytes += 4;
	}
	if (length & 2) {
		sum += load16(bytes);
		bytes += 2;
	}
	return length & 1 ? sum + *bytes : sum;
}

__attribute__((target("avx2"))) uint64_t checksum_sum_avx2(const void *data, size_t length)
{
	const uint8_t *bytes = data;
	const __m256i low_words = _mm256_set1_epi64x(UINT32_MAX);
	__m256i low = _mm256_setzero_si256();
	__m256i high = _mm256_setzero_si256();

	for (; length >= 32; bytes += 32, length -= 32) {
		__m256i block = _mm256_loadu_si256((const __m256i *)bytes);

		low = _mm256_add_epi64(low, _mm256_and_si256(block, low_words));
		high = _mm256_add_epi64(high, _mm256_srli_epi64(block, 32));
	}

	__m256i four = _mm256_add_epi64(low, high);
	__m128i two =
		_mm_add_epi64(_mm256_castsi256_si128(four), _mm256_extracti128_si256(four, 1));
	uint64_t sum = (uint64_t)_mm_cvtsi128_si64(two) + (uint64_t)_mm_extract_epi64(two, 1);

	return sum + checksum_sum_scalar(bytes, length);
}
