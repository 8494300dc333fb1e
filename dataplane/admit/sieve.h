/*
 * Clears nearly every IPv4 address that is not on a list, from one word of a table that is small
 * enough to stay in the cache. For one writer and any number of lock-free readers.
 *
 * Each /20 has a word: a bit for each of its /24s, and 16 bits in which an address picks two. An
 * entry is never taken out. That only sends more addresses on to the list itself.
 */
#pragma once

#include <stdatomic.h>

#include "common/address.h"
#include "common/hash.h"

#define SIEVE_WORD_SHIFT 12

struct sieve {
	_Atomic uint32_t *words;
	uint32_t index_mask; /* in a small sieve, many /20s share a word */
};

/* Takes about two bytes for each entry. False when memory is short. */
bool sieve_init(struct sieve *sieve, uint32_t capacity);
void sieve_release(struct sieve *sieve);
/* Only while nobody reads the sieve. */
void sieve_clear(struct sieve *sieve);
/* Ignores IPv6. */
void sieve_add(struct sieve *sieve, const struct prefix *prefix);

static inline _Atomic uint32_t *sieve_word(const struct sieve *sieve, uint32_t ipv4)
{
	return &sieve->words[ipv4 >> SIEVE_WORD_SHIFT & sieve->index_mask];
}

static inline uint32_t sieve_bits(uint32_t ipv4)
{
	uint64_t picks = ipv4 * HASH_SCATTER;

	return 0x10000u << (ipv4 >> 8 & 15) | 1u << (picks >> 60) | 1u << (picks >> 56 & 15);
}

static inline void sieve_prefetch(const struct sieve *sieve, const struct address *address)
{
	__builtin_prefetch(sieve_word(sieve, ntohl(address->words[3])));
}

/* False only for an IPv4 address that no entry has covered. */
static inline bool sieve_may_cover(const struct sieve *sieve, const struct address *address)
{
	uint32_t ipv4 = ntohl(address->words[3]);

	return !address_is_ipv4(address) || (sieve_bits(ipv4) & ~*sieve_word(sieve, ipv4)) == 0;
}
