/* The sieve may never clear a listed address, and is only worth having if it clears most others. */
#include "admit/sieve.h"
#include "harness/dice.h"
#include "unit/unit.h"

static struct address ipv4(uint32_t number)
{
	return address_from_ipv4(htonl(number));
}

static void add(struct sieve *sieve, uint32_t number, unsigned length)
{
	sieve_add(sieve, &(struct prefix){ipv4(number), PREFIX_IPV4_BASE + length});
}

static bool may_cover(const struct sieve *sieve, uint32_t number)
{
	struct address address = ipv4(number);

	return sieve_may_cover(sieve, &address);
}

static void every_address_of_a_prefix_is_held_back_at_any_size(void **state)
{
	static const uint32_t capacities[] = {0, 16, 5000, 2000000};
	struct dice dice = {1};
	struct sieve sieve;

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(capacities); i++) {
		assert_true(sieve_init(&sieve, capacities[i]));
		for (unsigned length = 0; length <= 32; length++) {
			uint32_t inside = (uint32_t)dice_roll(&dice);
			uint32_t hosts = (uint32_t)(UINT64_C(0xffffffff) >> length);

			sieve_clear(&sieve);
			assert_false(may_cover(&sieve, inside));
			add(&sieve, inside, length);
			assert_true(may_cover(&sieve, inside & ~hosts));
			assert_true(may_cover(&sieve, inside | hosts));
			for (int probe = 0; probe < 1000; probe++)
				assert_true(may_cover(&sieve, inside ^ (dice_roll(&dice) & hosts)));
		}
		sieve_release(&sieve);
	}
}

static void a_million_entries_hold_back_under_a_hundredth_of_strangers(void **state)
{
	struct dice dice = {2};
	unsigned held_back = 0;
	struct sieve sieve;

	(void)state;
	assert_true(sieve_init(&sieve, 2000000));
	for (int i = 0; i < 1000000; i++)
		add(&sieve, (uint32_t)dice_roll(&dice), 32);
	for (int i = 0; i < 100000; i++)
		held_back += may_cover(&sieve, (uint32_t)dice_roll(&dice));
	assert_in_range(held_back, 1, 1000);
	sieve_release(&sieve);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_address_of_a_prefix_is_held_back_at_any_size),
		cmocka_unit_test(a_million_entries_hold_back_under_a_hundredth_of_strangers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
