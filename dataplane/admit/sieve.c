#include "admit/sieve.h"

#include "common/memory.h"

#define MOST_WORDS (1u << (32 - SIEVE_WORD_SHIFT))
#define ANY_ADDRESS 0xffff

bool sieve_init(struct sieve *sieve, uint32_t capacity)
{
	uint32_t count = MOST_WORDS;

	while (count > 1 && count > capacity * UINT64_C(17) / 32)
		count /= 2;
	*sieve = (struct sieve){table_allocate(count, sizeof(*sieve->words)), count - 1};
	return sieve->words != NULL;
}

void sieve_release(struct sieve *sieve)
{
	table_free((void *)sieve->words);
}

void sieve_clear(struct sieve *sieve)
{
	memset((void *)sieve->words, 0, (sieve->index_mask + 1) * sizeof(*sieve->words));
}

static void mark(struct sieve *sieve, uint32_t ipv4, uint32_t bits)
{
	_Atomic uint32_t *word = sieve_word(sieve, ipv4);

	atomic_store_explicit(word, *word | bits, memory_order_release);
}

void sieve_add(struct sieve *sieve, const struct prefix *prefix)
{
	struct address network = address_masked(&prefix->address, prefix->length);

	if (!address_is_ipv4(&network))
		return;

	uint32_t first = ntohl(network.words[3]);
	uint64_t size = UINT64_C(1) << (PREFIX_HOST_LENGTH - prefix->length);

	if (size == 1) {
		mark(sieve, first, sieve_bits(first));
	} else if (size < 1 << SIEVE_WORD_SHIFT) {
		for (uint32_t at = 0; at < size; at += 256)
			mark(sieve, first, sieve_bits(first + at) | ANY_ADDRESS);
	} else {
		for (uint32_t i = 0; i < size >> SIEVE_WORD_SHIFT && i <= sieve->index_mask; i++)
			mark(sieve, first + (i << SIEVE_WORD_SHIFT), UINT32_MAX);
	}
}
