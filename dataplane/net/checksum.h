/*
 * The Internet checksum (RFC 1071). Sums are taken over words as they lie in memory, so a folded
 * sum is stored without swapping, and partial sums of even-aligned pieces simply add.
 */
#pragma once

#include "common/basics.h"

/* The two give sums that fold to the same value, for up to 64 KB. */
uint64_t checksum_sum_scalar(const void *data, size_t length);
uint64_t checksum_sum_avx2(const void *data, size_t length);

static inline uint64_t checksum_sum(const void *data, size_t length)
{
	if (length == 0)
		return 0;
	if (length >= 48 && __builtin_cpu_supports("avx2"))
		return checksum_sum_avx2(data, length);
	return checksum_sum_scalar(data, length);
}

static inline uint16_t checksum_fold(uint64_t sum)
{
	/* Adding a word to its own rotation leaves the end-around sum in the upper half. */
	uint32_t half = (uint32_t)((sum + (sum << 32 | sum >> 32)) >> 32);

	return (uint16_t)((half + (half << 16 | half >> 16)) >> 16);
}

static inline uint16_t checksum_finish(uint64_t sum)
{
	return (uint16_t)~checksum_fold(sum);
}

static inline bool checksum_is_right(uint64_t sum_with_checksum)
{
	return checksum_fold(sum_with_checksum) == 0xffff;
}
