/*
 * The judge's tables hold keyed 64-bit fingerprints in place of addresses and text. Clients do not
 * know the key, so they can neither aim at one line of a table nor make two values collide.
 */
#pragma once

#include "common/address.h"
#include "common/hash.h"

/* The last byte of a hashed block says what it holds. In hash_bytes's first block it is zero. */
#define FINGERPRINT_TAG(tag) ((uint64_t)(tag) << 56)
#define FINGERPRINT_IPV4 FINGERPRINT_TAG(1)
#define FINGERPRINT_IPV6 FINGERPRINT_TAG(2)
#define FINGERPRINT_SHORT_TEXT(length) FINGERPRINT_TAG(0x80 | (length))

/* Reads 0 to 8 bytes with overlapping loads: given the length, the word tells them apart. */
static inline uint64_t fingerprint_pack(const char *bytes, size_t length)
{
	uint32_t first, last;

	if (length == 0)
		return 0;
	if (length < 4)
		return (uint8_t)bytes[0] | (uint8_t)bytes[length / 2] << 8 |
		       (uint8_t)bytes[length - 1] << 16;
	memcpy(&first, bytes, 4);
	memcpy(&last, bytes + length - 4, 4);
	return (uint64_t)last << 32 | first;
}

/* Most items and user ids fit one block, at half the cost of hash_bytes. */
static inline uint64_t fingerprint_text(const struct hash_key *key, struct span text)
{
	uint64_t rest = 0;

	if (text.length >= 16)
		return hash_bytes(key, 0, text.data, text.length);
	if (text.length > 8)
		rest = fingerprint_pack(text.data + text.length - 8, 8) >> 8;
	return hash_pair(key, fingerprint_pack(text.data, MIN(text.length, 8)),
			 rest | FINGERPRINT_SHORT_TEXT(text.length));
}

/* Of an IPv4 address or an IPv6 /64. No text has the same one. */
static inline uint64_t fingerprint_customer(const struct hash_key *key,
					    const struct address *address)
{
	if (address_is_ipv4(address))
		return hash_pair(key, address->words[3], FINGERPRINT_IPV4);
	return hash_pair(key, address->halves[0], FINGERPRINT_IPV6);
}

/* Order matters. The parts are already keyed, so the mixing need not be. */
static inline uint64_t fingerprint_join(uint64_t first, uint64_t second)
{
	return ((first << 29 | first >> 35) ^ second) * HASH_SCATTER;
}
