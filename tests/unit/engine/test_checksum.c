/* The dataplane's two checksums, against each other and against the harness's own. */
#include <stdlib.h>

#include "harness/dice.h"
#include "harness/packet.h"
#include "net/checksum.h"
#include "unit/unit.h"

/* A copy that ends with its allocation, so that a sanitizer sees a read past the end. */
static void assert_sums_agree(const uint8_t *bytes, size_t length, size_t misalignment)
{
	uint8_t *block = malloc(misalignment + length + !length);
	uint8_t *copy = memcpy(block + misalignment, bytes, length);
	uint16_t expected = htons(packet_sum(bytes, length, 0));

	assert_int_equal(checksum_fold(checksum_sum_scalar(copy, length)), expected);
	assert_int_equal(checksum_fold(checksum_sum(copy, length)), expected);
	if (__builtin_cpu_supports("avx2"))
		assert_int_equal(checksum_fold(checksum_sum_avx2(copy, length)), expected);
	free(block);
}

static void the_example_of_rfc_1071_sums_as_printed(void **state)
{
	static const uint8_t bytes[] = {0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7};

	(void)state;
	assert_int_equal(packet_sum(bytes, sizeof(bytes), 0), 0xddf2);
	assert_sums_agree(bytes, sizeof(bytes), 0);
}

static void sums_agree_at_every_length_and_alignment(void **state)
{
	uint8_t bytes[FRAME_ROOM_BYTES];
	struct dice dice = {1};

	(void)state;
	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)dice_roll(&dice);
	for (size_t length = 0; length <= sizeof(bytes); length++)
		for (size_t misalignment = 0; misalignment < 8; misalignment++)
			assert_sums_agree(bytes, length, misalignment);
}

static void no_carry_is_lost_in_the_largest_sum(void **state)
{
	static uint8_t bytes[UINT16_MAX];

	(void)state;
	memset(bytes, 0xff, sizeof(bytes));
	for (size_t length = sizeof(bytes) - 64; length <= sizeof(bytes); length++)
		assert_sums_agree(bytes, length, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_example_of_rfc_1071_sums_as_printed),
		cmocka_unit_test(sums_agree_at_every_length_and_alignment),
		cmocka_unit_test(no_carry_is_lost_in_the_largest_sum),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
