/* Frames that are broken, odd or not ours: each is counted under its reason, or read rightly. */
#include "unit/engine/story.h"

#define IP PACKET_LINK_BYTES

struct raw {
	uint8_t bytes[FRAME_ROOM_BYTES];
	size_t length;
};

static size_t tcp_start(void)
{
	return IP + (telling->is_ipv6 ? 40 : 20);
}

static struct raw raw_of(struct packet packet)
{
	struct raw raw;

	raw.length = packet_write(&packet, raw.bytes);
	return raw;
}

static struct raw raw_syn(void)
{
	struct peer client = new_client();

	return raw_of(peer_syn(&client));
}

static struct raw with_byte(struct raw raw, size_t offset, uint8_t value)
{
	raw.bytes[offset] = value;
	packet_mend_checksums(raw.bytes, raw.length);
	return raw;
}

/* Eight bytes of IPv4 options, or an IPv6 extension header of that type, before TCP. */
static struct raw with_extension(struct raw raw, uint8_t type)
{
	uint8_t *extension = raw.bytes + tcp_start();

	memmove(extension + 8, extension, raw.length - tcp_start());
	raw.length += 8;
	if (telling->is_ipv6) {
		memcpy(extension, (uint8_t[8]){IPPROTO_TCP, 0, 1, 4}, 8);
		raw.bytes[IP + 5] += 8;
		raw.bytes[IP + 6] = type;
		return raw;
	}
	memset(extension, 1, 8);
	raw.bytes[IP + 3] += 8;
	return with_byte(raw, IP, 0x47);
}

#define assert_dropped(frame, reason)                         \
	do {                                                  \
		uint64_t before = drops(reason);              \
		struct raw sent = (frame);                    \
		scene_send_frame(0, sent.bytes, sent.length); \
		assert_box_is_silent();                       \
		assert_int_equal(drops(reason), before + 1);  \
	} while (0)

static void a_frame_cut_short_anywhere_is_malformed(void **state)
{
	(void)state;
	BEGIN();
	struct raw syn = raw_syn();

	while (syn.length-- > 0)
		assert_dropped(syn, MALFORMED);
}

static void headers_that_contradict_themselves_are_malformed(void **state)
{
	(void)state;
	BEGIN();
	assert_dropped(with_byte(raw_syn(), IP, 0x55), MALFORMED);
	assert_dropped(with_byte(raw_syn(), IP + (telling->is_ipv6 ? 4 : 2), 1), MALFORMED);
	assert_dropped(with_byte(raw_syn(), IP + (telling->is_ipv6 ? 5 : 3), 19), MALFORMED);
	assert_dropped(with_byte(raw_syn(), tcp_start() + 12, 4 << 4), MALFORMED);
	assert_dropped(with_byte(raw_syn(), tcp_start() + 12, 15 << 4), MALFORMED);
	if (!telling->is_ipv6)
		assert_dropped(with_byte(raw_syn(), IP, 0x44), MALFORMED);
}

static void flags_that_make_no_sense_are_malformed(void **state)
{
	static const uint8_t flags[] = {0, FIN, SYN | FIN, SYN | RST, FIN | PSH | URG, 0xff};

	(void)state;
	BEGIN();
	for (size_t i = 0; i < ARRAY_LENGTH(flags); i++)
		assert_dropped(with_byte(raw_syn(), tcp_start() + 13, flags[i]), MALFORMED);
}

static void no_flipped_bit_gets_past_the_checksums(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = connected_client();
	struct raw request = raw_of(peer_segment(&client, ACK, SPAN(SOLD_OUT)));

	/* IPv6 covers nothing of its header before the addresses. */
	for (size_t bit = 8 * (IP + (telling->is_ipv6 ? 8 : 0)); bit < 8 * request.length; bit++) {
		request.bytes[bit / 8] ^= 1 << bit % 8;
		scene_send_frame(0, request.bytes, request.length);
		request.bytes[bit / 8] ^= 1 << bit % 8;
		assert_box_is_silent();
	}
	assert_true(drops(BAD_CHECKSUM) >= 8 * strlen(SOLD_OUT));
	scene_send_frame(0, request.bytes, request.length);
	assert_status(&client, 410);
}

static void a_damaged_reply_does_not_reach_the_client(void **state)
{
	(void)state;
	BEGIN();
	struct exchange exchange = exchange_of(new_client(), ADMITTED);
	struct raw reply = raw_of(peer_segment(&exchange.server, ACK, SPAN(OK)));

	reply.bytes[reply.length - 1] ^= 1;
	scene_forget();
	assert_dropped(reply, BAD_CHECKSUM);
}

static void a_checksum_left_to_an_offload_has_its_own_counter(void **state)
{
	size_t address_bytes = telling->is_ipv6 ? 32 : 8;

	(void)state;
	BEGIN();
	struct raw syn = raw_syn();
	uint16_t pseudo_header = packet_sum(syn.bytes + tcp_start() - address_bytes, address_bytes,
					    IPPROTO_TCP + syn.length - tcp_start());

	syn.bytes[tcp_start() + 16] = pseudo_header >> 8;
	syn.bytes[tcp_start() + 17] = pseudo_header & 0xff;
	assert_dropped(syn, UNFINISHED_CHECKSUM);
}

static void fragments_are_counted_and_dropped(void **state)
{
	(void)state;
	BEGIN();
	if (telling->is_ipv6) {
		assert_dropped(with_extension(raw_syn(), IPPROTO_FRAGMENT), FRAGMENT);
	} else {
		assert_dropped(with_byte(raw_syn(), IP + 6, 0x20),
			       FRAGMENT); /* the first of several */
		assert_dropped(with_byte(raw_syn(), IP + 7, 1), FRAGMENT); /* the last */
	}
}

static void ip_options_are_passed_over(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = connected_client();
	struct raw request =
		with_extension(raw_of(peer_segment(&client, ACK, SPAN(SOLD_OUT))), IPPROTO_DSTOPTS);

	scene_send_frame(0, request.bytes, request.length);
	assert_status(&client, 410);
}

static void frames_for_others_are_not_ours(void **state)
{
	(void)state;
	BEGIN();
	assert_dropped(with_byte(raw_syn(), 5, 0x99), NOT_OURS);               /* MAC */
	assert_dropped(with_byte(raw_syn(), 12, 0x88), NOT_OURS);              /* Ethernet type */
	assert_dropped(with_byte(raw_syn(), tcp_start() - 1, 0x99), NOT_OURS); /* address */
	assert_dropped(with_byte(raw_syn(), IP + (telling->is_ipv6 ? 6 : 9), IPPROTO_UDP),
		       NOT_OURS);
}

static void a_syn_to_everyone_is_not_answered(void **state)
{
	(void)state;
	BEGIN();
	struct raw syn = raw_syn();

	memset(syn.bytes, 0xff, MAC_BYTES);
	assert_dropped(syn, NOT_OURS);
}

static void a_source_that_cannot_be_answered_is_dropped(void **state)
{
	static const char *const sources[][2] = {
		{"0.0.0.0", "::"},    {"127.0.0.1", "::1"},       {"224.0.0.1", "ff02::1"},
		{BOX_IPV4, BOX_IPV6}, {"255.255.255.255", "::2"},
	};

	(void)state;
	BEGIN();
	for (size_t i = 0; i < ARRAY_LENGTH(sources); i++) {
		struct peer client = new_client();

		client.header.source = network_address(sources[i][telling->is_ipv6]);
		assert_dropped(raw_of(peer_syn(&client)), BAD_SOURCE);
	}
	assert_dropped(with_byte(raw_syn(), MAC_BYTES, 1), BAD_SOURCE);
}

static void ipv6_cannot_pose_as_an_ipv4_client(void **state)
{
	struct peer client = peer_client(1, true, 0);
	struct address ipv4 = network_client(1, false);

	(void)state;
	BEGIN();
	struct raw syn = raw_of(peer_syn(&client));

	memcpy(syn.bytes + IP + 8, &ipv4, sizeof(ipv4));
	packet_mend_checksums(syn.bytes, syn.length);
	assert_dropped(syn, BAD_SOURCE);
}

static void a_closed_port_is_counted_and_opens_nothing(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();

	client.header.tcp.destination_port = 81;
	struct packet syn = peer_syn(&client);
	scene_send(&syn);
	assert_int_equal(drops(CLOSED_PORT), 1);
	assert_int_equal(events(SYNS_ANSWERED), 0);
}

static void broken_tcp_options_end_the_list(void **state)
{
	static const struct span broken[] = {
		{"\x63\0\4\2", 4}, {"\x63\1\4\2", 4}, {"\x63\x28\4\2", 4}, {"\1\1\1\4", 4}};

	(void)state;
	BEGIN();
	for (size_t i = 0; i < ARRAY_LENGTH(broken); i++) {
		struct peer client = new_client();

		client.header.tcp.sack_permitted = false;
		client.header.tcp.raw_options = broken[i];
		assert_false(peer_knock(&client)->tcp.sack_permitted);
	}
}

/* The harness pads with '#', and a byte a segment leaves five of those in each IPv4 frame. */
static void padding_is_never_data(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = connected_client();

	for (const char *byte = POST("/buy/1"); *byte; byte++)
		peer_send(&client, (char[]){*byte, '\0'});
	struct peer server = accepted_server();
	const char *request = peer_read(&server);
	assert_null(strchr(request, '#'));
	assert_string_equal(body_of(request), "hi");
}

static void a_blacklisted_address_gets_nothing_unless_allowed(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();

	box_list_address(scene.box, LIST_BLACKLIST, &client.header.source);
	assert_dropped(raw_of(peer_syn(&client)), BLACKLISTED);
	struct packet to_closed_port = peer_syn(&client);
	to_closed_port.tcp.destination_port = 81;
	assert_dropped(raw_of(to_closed_port), BLACKLISTED);
	box_list_address(scene.box, LIST_ALLOWLIST, &client.header.source);
	exchange_of(client, ADMITTED);
}

static void a_blacklist_that_covers_a_server_does_not_cut_it_off(void **state)
{
	struct address server = network_address(telling->is_ipv6 ? SERVER_IPV6 : SERVER_IPV4);

	(void)state;
	BEGIN();
	box_list_address(scene.box, LIST_BLACKLIST, &server);
	finished_exchange();
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(a_frame_cut_short_anywhere_is_malformed),
		STORY(headers_that_contradict_themselves_are_malformed),
		STORY(flags_that_make_no_sense_are_malformed),
		STORY(no_flipped_bit_gets_past_the_checksums),
		STORY(a_damaged_reply_does_not_reach_the_client),
		STORY(a_checksum_left_to_an_offload_has_its_own_counter),
		STORY(fragments_are_counted_and_dropped),
		STORY(ip_options_are_passed_over),
		STORY(frames_for_others_are_not_ours),
		STORY(a_syn_to_everyone_is_not_answered),
		STORY(a_source_that_cannot_be_answered_is_dropped),
		STORY(ipv6_cannot_pose_as_an_ipv4_client),
		STORY(a_closed_port_is_counted_and_opens_nothing),
		STORY(broken_tcp_options_end_the_list),
		STORY(padding_is_never_data),
		STORY(a_blacklisted_address_gets_nothing_unless_allowed),
		STORY(a_blacklist_that_covers_a_server_does_not_cut_it_off),
	};

	return TELL(stories);
}
