/* The gate's SYN-ACKs are the engine's, byte for byte, and it leaves odd SYNs as they came. */
#include "harness/dice.h"
#include "net/spent.h"
#include "port/clock.h"
#include "rig.h"

#define IPV4_HEADER_BYTES 20

static enum way compare(struct packet packet)
{
	struct wire_frame frame = frame_of(&packet);

	return gate_run_beside_engine(&frame);
}

static struct packet answer_to(struct packet syn, struct wire_frame *frame)
{
	struct packet answer;

	*frame = frame_of(&syn);
	assert_int_equal(gate_run_beside_engine(frame), ANSWERED);
	assert_null(packet_read(frame->bytes, frame->length, &answer));
	return answer;
}

static void a_syn_gets_a_syn_ack_with_the_ports_mss(void **state)
{
	(void)state;
	rig_start((struct rig_options){.port_keys = "mtu: 1400,"});
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		struct packet syn = syn_from(network_client(1, is_ipv6));
		struct wire_frame frame;
		struct packet answer = answer_to(syn, &frame);

		assert_true(mac_equal(answer.destination_mac, syn.source_mac));
		assert_true(address_equal(&answer.destination, &syn.source));
		assert_int_equal(answer.tcp.flags, SYN | ACK);
		assert_int_equal(answer.tcp.ack, syn.tcp.sequence + 1);
		assert_int_equal(answer.tcp.mss, is_ipv6 ? 1340 : 1360);
		assert_true(answer.tcp.has_scale && answer.tcp.sack_permitted);
	}
	assert_true(gate_counters().events[EVENT_KERNEL_SYNS] >= 2);
}

static void compare_every_offer(uint16_t vlan)
{
	static const uint16_t sizes[] = {0,    536,  1219, 1220, 1359, 1360,
					 1379, 1380, 1439, 1440, 1460, 65535};
	struct dice dice = {vlan};

	for (unsigned number = 0; number < 2 * 2 * 17 * ARRAY_LENGTH(sizes); number++) {
		struct packet syn = syn_from(network_client(dice_roll(&dice), number % 2));

		syn.vlan = vlan;
		syn.tcp.source_port = dice_roll(&dice) | 1;
		syn.tcp.sequence = number % 7 ? dice_roll(&dice) : UINT32_MAX;
		syn.tcp.sack_permitted = number / 2 % 2;
		syn.tcp.scale = number / 4 % 17;
		syn.tcp.has_scale = syn.tcp.scale < 16;
		syn.tcp.mss = sizes[number / 4 / 17];
		assert_int_equal(compare(syn), ANSWERED);
	}
}

static void every_offer_gets_the_engines_cookie(void **state)
{
	(void)state;
	rig_start((struct rig_options){0});
	compare_every_offer(0);
}

static void every_offer_gets_the_engines_cookie_on_a_vlan(void **state)
{
	(void)state;
	rig_start((struct rig_options){.port_keys = "vlan: 100,"});
	compare_every_offer(100);
}

static void unusual_and_broken_options_are_read_as_the_engine_reads_them(void **state)
{
	const struct span options[] = {
		SPAN("\2\4\5\xb4\4\2\x08\x0a\0\1\2\3\0\0\0\0\1\3\3\7"),             /* Linux */
		SPAN("\2\4\5\xb4\1\3\3\6\1\1\x08\x0a\0\1\2\3\0\0\0\0\4\2\0\0"),     /* macOS */
		SPAN("\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1" /* full */
		     "\1\1\1\1\1\1\2\4\5\xb4"),
		SPAN("\2\4\5\xb4\2\4\4\xc4"), /* twice */
		SPAN("\0\1\1\1\2\4\5\xb4"),   /* after the end */
		SPAN("\x63\0\1\1\2\4\5\xb4"), /* after one of no length */
		SPAN("\4\2\3\3\7\2\4\5"),     /* cut short */
		SPAN("\2\3\5\3\4\7\0\4"),     /* of the wrong lengths */
	};

	(void)state;
	rig_start((struct rig_options){0});
	for (size_t i = 0; i < 2 * ARRAY_LENGTH(options); i++) {
		struct packet syn = syn_from(network_client(i, i % 2));

		syn.tcp.mss = syn.tcp.has_scale = syn.tcp.sack_permitted = 0;
		syn.tcp.raw_options = options[i / 2];
		assert_int_equal(compare(syn), ANSWERED);
	}
}

/* Whether the engine takes the cookie `after_ns` from now: it refuses the request, not the flow. */
static bool opens_the_door(bool is_ipv6, uint64_t after_ns, uint32_t error)
{
	struct packet request = syn_from(network_client(1, is_ipv6)), reply;
	struct wire_frame frame;

	rig_start((struct rig_options){0});
	lists_edit_item(rig_engine_lists(), LIST_SOLD_OUT, LIST_ADD, SPAN("42"));
	request.tcp = (struct packet_tcp){
		.source_port = request.tcp.source_port,
		.destination_port = SERVICE_PORT,
		.sequence = request.tcp.sequence + 1,
		.ack = answer_to(request, &frame).tcp.sequence + 1 + error,
		.flags = ACK,
		.window = 500,
	};
	request.payload = SPAN("GET /buy/42 HTTP/1.1\r\nHost: shop\r\n\r\n");
	frame = frame_of(&request);
	assert_int_equal(gate_run(&frame), TO_ENGINE);
	return engine_run(&frame, clock_now_ns() + after_ns) &&
	       !packet_read(frame.bytes, frame.length, &reply) &&
	       memmem(reply.payload.data, reply.payload.length, " 410 ", 5);
}

static void the_engine_honours_the_gates_cookie_until_it_expires(void **state)
{
	(void)state;
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		assert_true(opens_the_door(is_ipv6, 0, 0));
		assert_true(opens_the_door(is_ipv6, 55 * NS_PER_S, 0));
		assert_false(opens_the_door(is_ipv6, 2 * COOKIE_EPOCH_NS, 0));
		assert_false(opens_the_door(is_ipv6, 0, 1 << 8));
	}
}

static void odd_syns_are_left_to_the_engine(void **state)
{
	(void)state;
	rig_start((struct rig_options){0});
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		struct packet plain = syn_from(network_client(1, is_ipv6));
		struct packet odd[] = {plain, plain, plain, plain, plain, plain, plain, plain};

		odd[0].tcp.mss = 535;
		odd[1].payload = SPAN("fast open");
		odd[2].tcp.flags = SYN | ACK;
		odd[3].tcp.flags = SYN | FIN;
		odd[4].tcp.source_port = 0;
		odd[5].source = plain.destination;
		odd[6].source = network_address(is_ipv6 ? "ff02::1" : "224.0.0.1");
		odd[7].destination_mac.bytes[0] |= 1;
		for (size_t i = 0; i < ARRAY_LENGTH(odd); i++)
			assert_int_equal(gate_way(odd[i]), TO_ENGINE);

		struct wire_frame damaged = frame_of(&plain);
		damaged.bytes[damaged.length - 1] ^= 1;
		assert_int_equal(gate_run(&damaged), TO_ENGINE);
	}
	assert_int_equal(gate_counters().events[EVENT_KERNEL_SYNS], 0);
}

static void insert(struct wire_frame *frame, size_t offset, struct span bytes)
{
	memmove(frame->bytes + offset + bytes.length, frame->bytes + offset,
		frame->length - offset);
	memcpy(frame->bytes + offset, bytes.data, bytes.length);
	frame->length += bytes.length;
}

/* IPv4's no-operation options, or an IPv6 header of destination options with only padding. */
static struct wire_frame with_ip_options(struct packet packet)
{
	struct wire_frame frame = frame_of(&packet);
	uint8_t *ip = frame.bytes + PACKET_LINK_BYTES;

	if (address_is_ipv4(&packet.source)) {
		insert(&frame, PACKET_LINK_BYTES + IPV4_HEADER_BYTES, SPAN("\1\1\1\1"));
		ip[0] += 1;
		ip[3] += 4;
		packet_mend_checksums(frame.bytes, frame.length);
	} else {
		insert(&frame, PACKET_LINK_BYTES + 40, SPAN("\6\0\1\4\0\0\0\0"));
		ip[5] += 8;
		ip[6] = IPPROTO_DSTOPTS;
	}
	return frame;
}

static void ip_options_go_to_the_engine_and_hide_nobody(void **state)
{
	(void)state;
	rig_start((struct rig_options){.host_shares_addresses = true});
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		struct address client = network_client(1, is_ipv6);
		struct wire_frame frame = with_ip_options(syn_from(client));

		assert_int_equal(gate_run(&frame), TO_ENGINE);
		rig_edit(LIST_BLACKLIST, LIST_ADD, (struct prefix){client, PREFIX_HOST_LENGTH});
		assert_int_equal(gate_run(&frame), DROPPED);
		rig_edit(LIST_BLACKLIST, LIST_REMOVE, (struct prefix){client, PREFIX_HOST_LENGTH});
		assert_true(engine_run(&frame, clock_now_ns()));
	}
}

static void the_engine_answers_where_the_gate_may_not(void **state)
{
	struct packet syn = syn_from(network_client(1, false));

	(void)state;
	rig_start((struct rig_options){.engine_answers_syns = true});
	assert_int_equal(gate_way(syn), TO_ENGINE);

	/* Under direct routing the reply goes to a gateway, whose MAC only the engine knows. */
	rig_start((struct rig_options){.more_listeners = "'198.18.9.9:80',"});
	assert_int_equal(gate_way(syn), ANSWERED);
	syn.destination = network_address("198.18.9.9");
	assert_int_equal(gate_way(syn), TO_ENGINE);
}

static void damage(struct wire_frame *frame, struct dice *dice)
{
	static const uint8_t telling[] = {0, 1, 2, 3, 4, 127, 224, 255};

	for (unsigned left = 1 + dice_roll(dice) % 3; left > 0; left--) {
		uint8_t *byte = &frame->bytes[dice_roll(dice) % frame->length];

		*byte = dice_roll(dice) % 2 ? telling[dice_roll(dice) % ARRAY_LENGTH(telling)]
					    : *byte ^ 1 << dice_roll(dice) % 8;
	}
	if (dice_roll(dice) % 8 == 0)
		frame->length = 60 + dice_roll(dice) % 60;
	if (dice_roll(dice) % 4 != 0)
		packet_mend_checksums(frame->bytes, frame->length);
}

static void whatever_damaged_syn_the_gate_answers_the_engine_answers_alike(void **state)
{
	(void)state;
	for (uint16_t vlan = 0; vlan <= 1; vlan++) {
		unsigned ways[TO_BOTH + 1] = {0};
		struct dice dice = {vlan};

		rig_start((struct rig_options){.port_keys = vlan ? "vlan: 1," : NULL});
		for (unsigned number = 0; number < 20000; number++) {
			struct packet syn = syn_from(network_client(number, number % 2));

			syn.vlan = vlan;

			struct wire_frame frame = frame_of(&syn);
			damage(&frame, &dice);
			ways[gate_run_beside_engine(&frame)]++;
		}
		assert_int_equal(ways[DROPPED], 0);
		assert_true(ways[ANSWERED] > 1000 && ways[TO_ENGINE] > 1000 &&
			    ways[TO_HOST] > 1000);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_syn_gets_a_syn_ack_with_the_ports_mss),
		cmocka_unit_test(every_offer_gets_the_engines_cookie),
		cmocka_unit_test(every_offer_gets_the_engines_cookie_on_a_vlan),
		cmocka_unit_test(unusual_and_broken_options_are_read_as_the_engine_reads_them),
		cmocka_unit_test(the_engine_honours_the_gates_cookie_until_it_expires),
		cmocka_unit_test(odd_syns_are_left_to_the_engine),
		cmocka_unit_test(ip_options_go_to_the_engine_and_hide_nobody),
		cmocka_unit_test(the_engine_answers_where_the_gate_may_not),
		cmocka_unit_test(whatever_damaged_syn_the_gate_answers_the_engine_answers_alike),
	};

	return cmocka_run_group_tests(tests, rig_prepare, rig_finish);
}
