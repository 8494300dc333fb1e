/*
 * A keyed pseudo-random function, for SYN cookies and for every table whose keys clients choose.
 * A key is read-only once made, so any thread may use it.
 */
#pragma once

#include "common/basics.h"

#define HASH_SECRET_BYTES 16

enum hash_kind {
	HASH_SIPHASH, /* SipHash-2-4 */
	HASH_AES,     /* AES-128 CBC-MAC over length-prefixed input; needs AES-NI */
};

struct hash_key {
	_Alignas(16) uint64_t rounds[11][2];
	enum hash_kind kind;
};

/* AES where this CPU has the instructions. */
enum hash_kind hash_fastest_kind(void);

void hash_key_init(struct hash_key *key, enum hash_kind kind,
		   const uint8_t secret[HASH_SECRET_BYTES]);
/* Makes an independent key. Each `purpose` gives another one. */
void hash_key_derive(struct hash_key *key, const struct hash_key *parent, const char *purpose);

/* One block: the cheapest form. */
uint64_t hash_pair(const struct hash_key *key, uint64_t first, uint64_t second);
/* Pass one result as the next call's `seed` to hash a list of parts without ambiguity. */
uint64_t hash_bytes(const struct hash_key *key, uint64_t seed, const void *data, size_t length);

/* 2^64 over the golden ratio. A product with it spreads any bits over the high ones. */
#define HASH_SCATTER UINT64_C(0x9e3779b97f4a7c15)

/* Maps the high 32 bits of a hash onto 0 to count - 1, without a division. */
static inline uint32_t hash_reduce(uint64_t hash, uint32_t count)
{
	return (uint32_t)(((hash >> 32) * count) >> 32);
}
