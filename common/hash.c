#include "common/hash.h"

#include <immintrin.h>
#include <string.h>

#include "common/siphash.h"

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

/* SipHash of the seed's 8 bytes followed by the data. */
static uint64_t sip_hash(const struct hash_key *key, uint64_t seed, const uint8_t *data,
			 size_t length)
{
	struct sip sip = sip_begin(key->rounds[0][0], key->rounds[0][1]);
	size_t done = 0;

	sip_absorb(&sip, seed);
	for (; length - done >= 8; done += 8)
		sip_absorb(&sip, load_partial(data + done, 8));
	return sip_finish(&sip, load_partial(data + done, length - done), length + 8);
}

static inline __m128i block_of(uint64_t first, uint64_t second)
{
	return _mm_set_epi64x((long long)second, (long long)first);
}

static inline __m128i aes_encrypt(const struct hash_key *key, __m128i block)
{
	const __m128i *rounds = (const __m128i *)key->rounds;

	block = _mm_xor_si128(block, rounds[0]);
#pragma GCC unroll 9
	for (int i = 1; i < 10; i++)
		block = _mm_aesenc_si128(block, rounds[i]);
	return _mm_aesenclast_si128(block, rounds[10]);
}

/* FIPS 197 section 5.2. */
static void aes_expand_key(struct hash_key *key)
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

OUT_OF_LINE ONE_PIECE static uint64_t sip_hash_pair(const struct hash_key *key, uint64_t first,
						    uint64_t second)
{
	return sip_hash(key, first, (const uint8_t *)&second, sizeof(second));
}

uint64_t hash_pair(const struct hash_key *key, uint64_t first, uint64_t second)
{
	if (UNLIKELY(key->kind == HASH_SIPHASH))
		return sip_hash_pair(key, first, second);
	return (uint64_t)_mm_cvtsi128_si64(aes_encrypt(key, block_of(first, second)));
}

OUT_OF_LINE uint64_t hash_bytes(const struct hash_key *key, uint64_t seed, const void *data,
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
