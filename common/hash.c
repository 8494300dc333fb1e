#include "common/hash.h"

#include <immintrin.h>
#include <string.h>

#define WITH_AES __attribute__((target("aes")))

/* Reads up to 8 bytes as a little-endian word without touching what follows them. */
static inline uint64_t load_partial(const uint8_t *bytes, size_t length)
{
	uint64_t word = 0;

	if (length >= 8) {
		memcpy(&word, bytes, 8);
		return word;
	}
	for (size_t i = 0; i < length; i++)
		word |= (uint64_t)bytes[i] << (8 * i);
	return word;
}

static inline uint64_t rotate_left(uint64_t word, unsigned bits)
{
	return word << bits | word >> (64 - bits);
}

static inline void sip_rounds(uint64_t v[4], int count)
{
	for (int i = 0; i < count; i++) {
		v[0] += v[1];
		v[2] += v[3];
		v[1] = rotate_left(v[1], 13) ^ v[0];
		v[3] = rotate_left(v[3], 16) ^ v[2];
		v[0] = rotate_left(v[0], 32) + v[3];
		v[2] += v[1];
		v[1] = rotate_left(v[1], 17) ^ v[2];
		v[3] = rotate_left(v[3], 21) ^ v[0];
		v[2] = rotate_left(v[2], 32);
	}
}

static inline void sip_absorb(uint64_t v[4], uint64_t word)
{
	v[3] ^= word;
	sip_rounds(v, 2);
	v[0] ^= word;
}

/* SipHash of the seed's 8 bytes followed by the data. */
static uint64_t sip_hash(const struct hash_key *key, uint64_t seed, const uint8_t *data,
			 size_t length)
{
	const uint64_t *k = key->rounds[0];
	uint64_t v[4] = {k[0] ^ 0x736f6d6570736575, k[1] ^ 0x646f72616e646f6d,
			 k[0] ^ 0x6c7967656e657261, k[1] ^ 0x7465646279746573};
	size_t done = 0;

	sip_absorb(v, seed);
	for (; length - done >= 8; done += 8)
		sip_absorb(v, load_partial(data + done, 8));
	sip_absorb(v, load_partial(data + done, length - done) | (uint64_t)(length + 8) << 56);
	v[2] ^= 0xff;
	sip_rounds(v, 4);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}

static inline __m128i block_of(uint64_t first, uint64_t second)
{
	return _mm_set_epi64x((long long)second, (long long)first);
}

WITH_AES static inline __m128i aes_encrypt(const struct hash_key *key, __m128i block)
{
	const __m128i *rounds = (const __m128i *)key->rounds;

	block = _mm_xor_si128(block, rounds[0]);
#pragma GCC unroll 9
	for (int i = 1; i < 10; i++)
		block = _mm_aesenc_si128(block, rounds[i]);
	return _mm_aesenclast_si128(block, rounds[10]);
}

/* FIPS 197 section 5.2. */
WITH_AES static void aes_expand_key(struct hash_key *key)
{
	static const uint8_t round_constants[10] = {1, 2, 4, 8, 16, 32, 64, 128, 0x1b, 0x36};
	__m128i *rounds = (__m128i *)key->rounds;

	for (int i = 0; i < 10; i++) {
		__m128i words = rounds[i];
		__m128i substituted = _mm_shuffle_epi32(_mm_aeskeygenassist_si128(words, 0), 0xff);

		words = _mm_xor_si128(words, _mm_slli_si128(words, 4));
		words = _mm_xor_si128(words, _mm_slli_si128(words, 8));
		words = _mm_xor_si128(words, _mm_set1_epi32(round_constants[i]));
		rounds[i + 1] = _mm_xor_si128(words, substituted);
	}
}

WITH_AES uint64_t hash_pair(const struct hash_key *key, uint64_t first, uint64_t second)
{
	if (UNLIKELY(key->kind == HASH_SIPHASH))
		return sip_hash(key, first, (const uint8_t *)&second, sizeof(second));
	return (uint64_t)_mm_cvtsi128_si64(aes_encrypt(key, block_of(first, second)));
}

WITH_AES uint64_t hash_bytes(const struct hash_key *key, uint64_t seed, const void *data,
			     size_t length)
{
	const uint8_t *bytes = length ? data : (const uint8_t *)"";

	if (UNLIKELY(key->kind == HASH_SIPHASH))
		return sip_hash(key, seed, bytes, length);

	__m128i state = aes_encrypt(key, block_of(seed, length));
	for (size_t done = 0; done < length; done += 16) {
		size_t left = length - done;
		uint64_t first = load_partial(bytes + done, left);
		uint64_t second = left > 8 ? load_partial(bytes + done + 8, left - 8) : 0;

		state = aes_encrypt(key, _mm_xor_si128(state, block_of(first, second)));
	}
	return (uint64_t)_mm_cvtsi128_si64(state);
}

enum hash_kind hash_fastest_kind(void)
{
	return __builtin_cpu_supports("aes") ? HASH_AES : HASH_SIPHASH;
}

void hash_key_init(struct hash_key *key, enum hash_kind kind,
		   const uint8_t secret[HASH_SECRET_BYTES])
{
	*key = (struct hash_key){.kind = kind};
	memcpy(key->rounds[0], secret, HASH_SECRET_BYTES);
	if (kind == HASH_AES)
		aes_expand_key(key);
}

void hash_key_derive(struct hash_key *key, const struct hash_key *parent, const char *purpose)
{
	uint64_t secret[2] = {hash_bytes(parent, 0, purpose, strlen(purpose)),
			      hash_bytes(parent, 1, purpose, strlen(purpose))};

	hash_key_init(key, parent->kind, (const uint8_t *)secret);
}
