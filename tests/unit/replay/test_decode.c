#include <pcap/dlt.h>
#include <stdlib.h>

#include "replay/decode.h"
#include "unit/unit.h"

#define MACS "\2\0\0\0\0\1\2\0\0\0\0\2"
#define TWO_TAGS "\x88\xa8\0\7\x81\0\0\x08"
#define IPV4(length) "\x08\0\x45\0\0" length "\0\0\x40\0\x40\6\0\0\xc6\x13\0\7\xc6\x12\0\1"
#define ADDRESS6(last) "\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0" last
#define IPV6_AND_HOP_OPTIONS(length) \
	"\x86\xdd\x60\0\0\0\0" length "\0\x40" ADDRESS6("\7") ADDRESS6("\1") "\6\0\1\4\0\0\0\0"
#define TCP "\x9c\x40\0\x50\0\0\0\x09\0\0\0\1\x60\x18\xff\xff\0\0\0\0\1\1\1\1"
#define PAYLOAD "hello"

static const struct span frames[] = {
	SPAN(MACS IPV4("\x31") TCP PAYLOAD),
	SPAN(MACS TWO_TAGS IPV4("\0") TCP PAYLOAD),
	SPAN(MACS IPV6_AND_HOP_OPTIONS("\x25") TCP PAYLOAD),
	SPAN(MACS TWO_TAGS IPV6_AND_HOP_OPTIONS("\0") TCP PAYLOAD),
};

static void padding_is_not_payload(void **state)
{
	struct recorded segment;

	(void)state;
	assert_int_equal(
		decode_frame(DLT_EN10MB, SPAN(MACS IPV4("\x31") TCP PAYLOAD "\0\0\0"), 0, &segment),
		DECODED_TCP);
	assert_true(span_equal(segment.payload, SPAN(PAYLOAD)));
}

static void any_snapshot_length_gives_the_start_of_the_payload(void **state)
{
	(void)state;
	for (const struct span *frame = frames; frame < frames + ARRAY_LENGTH(frames); frame++) {
		for (size_t lost = 0; lost <= frame->length; lost++) {
			struct span kept = {frame->data, frame->length - lost};
			struct recorded segment;
			enum decoded decoded =
				decode_frame(DLT_EN10MB, kept, frame->length, &segment);

			assert_int_equal(decoded == DECODED_TCP,
					 lost <= SPAN("\1\1\1\1" PAYLOAD).length);
			if (decoded != DECODED_TCP)
				continue;
			assert_int_equal(segment.flow.local_port, 80);
			assert_int_equal(segment.sequence, 9);
			assert_int_equal(segment.payload_length, 5);
			assert_true(span_equal(segment.payload,
					       (struct span){PAYLOAD, 5 - MIN(lost, 5)}));
		}
	}
}

/* Each copy has its exact length, so that ASan sees a read past it. */
static void no_damage_leads_outside_the_frame(void **state)
{
	unsigned seed = 1, segments = 0;

	(void)state;
	for (int round = 0; round < 200000; round++) {
		struct span frame = frames[round % ARRAY_LENGTH(frames)];
		size_t length = frame.length - rand_r(&seed) % 30;
		char *copy = memcpy(malloc(length), frame.data, length);
		struct recorded segment;

		copy[rand_r(&seed) % length] = (char)rand_r(&seed);
		if (decode_frame(DLT_EN10MB, (struct span){copy, length}, rand_r(&seed) % 200,
				 &segment) == DECODED_TCP) {
			assert_true(segment.payload.length <= segment.payload_length);
			assert_true(segment.payload.data + segment.payload.length <= copy + length);
			segments++;
		}
		free(copy);
	}
	assert_true(segments > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(padding_is_not_payload),
		cmocka_unit_test(any_snapshot_length_gives_the_start_of_the_payload),
		cmocka_unit_test(no_damage_leads_outside_the_frame),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
