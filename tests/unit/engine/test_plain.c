/* The short ways through the headers, against the general ones. */
#include "harness/dice.h"
#include "net/plain.h"
#include "unit/unit.h"

#define LINUX_OPTIONS "\2\4\5\xb4\4\2\10\12abcdefgh\1\3\3\7"
#define WINDOWS_OPTIONS "\2\4\5\x78\1\3\3\10\1\1\4\2"
#define APPLE_OPTIONS "\2\4\5\x50\1\3\3\6\1\1\10\12abcdefgh\4\2\0\0"

static struct dice dice = {1};
static struct port_settings port = {.mtu = 1500};
static struct interface ours, theirs;

struct reading {
	uint8_t bytes[FRAME_ROOM_BYTES];
	struct frame frame;
	struct packet packet;
	struct segment segment;
};

static void use_vlan(uint16_t vlan)
{
	port.vlan = vlan;
	interface_init(&ours, &port, &(struct port_traits){.mac = {2, 0, 0, 0, 0, 1}}, 0);
	interface_init(&theirs, &port, &(struct port_traits){.mac = {2, 0, 0, 0, 0, 2}}, 0);
}

static struct segment any_segment(uint8_t *content)
{
	static const uint8_t flags[] = {SEGMENT_SYN, SEGMENT_ACK, SEGMENT_ACK | SEGMENT_FIN,
					SEGMENT_RST};
	struct segment segment = {
		.sequence = (uint32_t)dice_roll(&dice),
		.acknowledgement = (uint32_t)dice_roll(&dice),
		.window = (uint16_t)dice_roll(&dice),
		.payload_length = dice_percent(&dice, 50) ? 0 : dice_between(&dice, 1, 100),
		.option_length = 4 * dice_between(&dice, 0, 10),
		.flags = DICE_PICK(&dice, flags),
	};

	for (int i = 0; i < segment.option_length + segment.payload_length; i++)
		content[i] = (uint8_t)dice_roll(&dice);
	return segment;
}

/* Often with a bit wrong, under an IP checksum that hides it, or cut short. */
static void write_any_frame(struct frame *frame)
{
	struct flow flow = {address_from_ipv4(dice_roll(&dice)),
			    address_from_ipv4(dice_roll(&dice)), 80, dice_between(&dice, 0, 20)};
	struct segment segment = any_segment(segment_content_in(frame, &theirs, true));
	struct ipv4_header *ip = (void *)(frame->data + theirs.link_bytes);

	segment_write(frame, &theirs, ours.traits.mac, &flow, &segment);
	if (dice_percent(&dice, 70))
		frame->data[dice_between(&dice, 0, 57)] ^= 1 << dice_between(&dice, 0, 7);
	if (dice_percent(&dice, 80)) {
		ip->checksum = 0;
		ip->checksum = checksum_finish(checksum_sum(ip, sizeof(*ip)));
	}
	if (dice_percent(&dice, 10))
		frame->length -= dice_between(&dice, 1, 30);
}

static void assert_read_alike(const struct reading *plain, const struct reading *general)
{
	enum drop_reason reason;

	assert_true(flow_equal(&plain->packet.flow, &general->packet.flow));
	assert_int_equal(plain->packet.body - plain->bytes, general->packet.body - general->bytes);
	assert_int_equal(plain->packet.body_length, general->packet.body_length);
	assert_memory_equal(&plain->segment, &general->segment,
			    offsetof(struct segment, flags) + 1);
	assert_int_equal(plain_checksum_is_right(&plain->packet),
			 segment_verify(&general->packet, &reason));
}

static void assert_answered_alike(struct reading *plain, struct reading *general)
{
	struct segment reply = any_segment(segment_reply_content(&plain->packet));

	memcpy(segment_reply_content(&general->packet), segment_reply_content(&plain->packet),
	       reply.option_length + reply.payload_length);
	segment_reply(&plain->packet, &reply);
	segment_reply(&general->packet, &reply);
	assert_int_equal(plain->frame.length, general->frame.length);
	assert_memory_equal(plain->bytes, general->bytes, plain->frame.length);
}

static void a_plain_segment_is_read_and_answered_as_any_other(void **state)
{
	static struct reading plain, general;
	unsigned outcomes[2] = {0};
	enum drop_reason reason;

	(void)state;
	for (int i = 0; i < 100000; i++) {
		use_vlan(i % 2 ? 0 : 7);
		plain.frame = (struct frame){.data = plain.bytes};
		write_any_frame(&plain.frame);
		general = plain;
		general.frame.data = general.bytes;

		bool is_plain = plain_parse(&plain.packet, &plain.segment, &plain.frame, &ours);

		outcomes[is_plain]++;
		if (!is_plain)
			continue;
		assert_true(packet_parse(&general.packet, &general.frame, &ours, &reason));
		assert_true(general.packet.kind == PACKET_TCP && !general.packet.is_for_group);
		assert_false(general.packet.is_plain);
		assert_true(segment_parse(&general.packet, &general.segment));
		assert_read_alike(&plain, &general);
		assert_answered_alike(&plain, &general);
	}
	assert_true(outcomes[false] > 20000 && outcomes[true] > 20000);
}

static uint64_t offer_in(const uint8_t *options, size_t length, size_t leading_no_ops)
{
	uint8_t body[60];

	memset(body, 1, sizeof(body));
	memcpy(body + sizeof(struct tcp_header) + leading_no_ops, options, length);

	struct syn_options offer = segment_read_syn_options(
		&(struct packet){.body = body},
		&(struct segment){.option_length = leading_no_ops + length});
	return offer.mss * 10000u + offer.window_shift * 100u + offer.scales_window * 10u +
	       offer.permits_sack;
}

static void the_usual_syn_layouts_read_as_they_do_when_walked(void **state)
{
	const struct span layouts[] = {SPAN(LINUX_OPTIONS), SPAN(WINDOWS_OPTIONS),
				       SPAN(APPLE_OPTIONS)};
	const uint64_t offers[] = {14600711, 14000811, 13600611};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(layouts); i++) {
		size_t length = layouts[i].length;
		uint8_t options[24];

		memcpy(options, layouts[i].data, length);
		assert_int_equal(offer_in(options, length, 0), offers[i]);
		for (size_t change = 0; change < 256 * length; change++) {
			memcpy(options, layouts[i].data, length);
			options[change / 256] = (uint8_t)change;
			assert_int_equal(offer_in(options, length, 0),
					 offer_in(options, length, 4));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_plain_segment_is_read_and_answered_as_any_other),
		cmocka_unit_test(the_usual_syn_layouts_read_as_they_do_when_walked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
