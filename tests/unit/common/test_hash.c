#include <stdlib.h>

#include "common/hash.h"
#include "unit/unit.h"

/* The key of both standards' examples, and SipHash's message. */
static const uint8_t counting[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

static struct hash_key key_of(enum hash_kind kind)
{
	struct hash_key key;

	hash_key_init(&key, kind, counting);
	return key;
}

/* The seed is the message's first 8 bytes. These are the vectors for 8, 15 and 16 bytes. */
static void siphash_gives_the_published_values(void **state)
{
	struct hash_key key = key_of(HASH_SIPHASH);
	const uint64_t seed = 0x0706050403020100;

	(void)state;
	assert_int_equal(hash_bytes(&key, seed, NULL, 0), 0x93f5f5799a932462);
	assert_int_equal(hash_bytes(&key, seed, counting + 8, 7), 0xa129ca6149be45e5);
	assert_int_equal(hash_bytes(&key, seed, counting + 8, 8), 0x3f2acc7f57c29bdb);
	assert_int_equal(hash_pair(&key, seed, 0x0f0e0d0c0b0a0908), 0x3f2acc7f57c29bdb);
}

/* Appendix C.1: 00112233...ff becomes 69c4e0d86a7b0430..., here as little-endian words. */
static void aes_gives_the_fips_197_value(void **state)
{
	(void)state;
	if (hash_fastest_kind() != HASH_AES)
		fail_msg("this test needs a CPU with AES instructions");

	struct hash_key key = key_of(HASH_AES);
	assert_int_equal(hash_pair(&key, 0x7766554433221100, 0xffeeddccbbaa9988),
			 0x30047b6ad8e0c469);
}

/* Each message has an allocation of its own size, so that ASan sees a read past it. */
static void every_byte_the_length_and_the_seed_count(void **state)
{
	const enum hash_kind kinds[] = {HASH_SIPHASH, hash_fastest_kind()};

	(void)state;
	for (size_t k = 0; k < ARRAY_LENGTH(kinds); k++) {
		struct hash_key key = key_of(kinds[k]);

		for (size_t length = 1; length <= 50; length++) {
			uint8_t *message = calloc(length, 1);
			uint64_t plain = hash_bytes(&key, 0, message, length);

			assert_int_not_equal(hash_bytes(&key, 1, message, length), plain);
			assert_int_not_equal(hash_bytes(&key, 0, message, length - 1), plain);
			for (size_t i = 0; i < length; i++) {
				message[i] = 0x80;
				assert_int_not_equal(hash_bytes(&key, 0, message, length), plain);
				message[i] = 0;
			}
			free(message);
		}
	}
}

static void a_derived_key_depends_on_its_purpose(void **state)
{
	struct hash_key parent = key_of(hash_fastest_kind()), first, again, other;

	(void)state;
	hash_key_derive(&first, &parent, "cookies");
	hash_key_derive(&again, &parent, "cookies");
	hash_key_derive(&other, &parent, "lists");
	assert_int_equal(hash_pair(&first, 1, 2), hash_pair(&again, 1, 2));
	assert_int_not_equal(hash_pair(&first, 1, 2), hash_pair(&other, 1, 2));
	assert_int_not_equal(hash_pair(&first, 1, 2), hash_pair(&parent, 1, 2));
}

static void reduction_spans_the_whole_range(void **state)
{
	(void)state;
	assert_int_equal(hash_reduce(0, 1000), 0);
	assert_int_equal(hash_reduce(UINT64_C(1) << 63, 1000), 500);
	assert_int_equal(hash_reduce(UINT64_MAX, 1000), 999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(siphash_gives_the_published_values),
		cmocka_unit_test(aes_gives_the_fips_197_value),
		cmocka_unit_test(every_byte_the_length_and_the_seed_count),
		cmocka_unit_test(a_derived_key_depends_on_its_purpose),
		cmocka_unit_test(reduction_spans_the_whole_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
