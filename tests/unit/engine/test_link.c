/* Ports and neighbours: ARP, NDP, ping, VLANs, two ports and shared addresses. */
#include "unit/engine/story.h"

#define ADDRESSES "addresses: ['" BOX_IPV4 "/24', '" BOX_IPV6 "/64']"
#define GATEWAYS "gateways: ['" ROUTER_IPV4 "', '" ROUTER_IPV6 "']"
#define PORT_WITH(keys) "{driver: dpdk, device: net_null0, " ADDRESSES ", " GATEWAYS ", " keys "}"

static const struct mac everyone = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
static const struct mac stranger_mac = {{2, 0, 0, 0, 0, 0x77}};

static struct address either(const char *ipv4, const char *ipv6)
{
	return network_address(telling->is_ipv6 ? ipv6 : ipv4);
}

/* An ARP request or a neighbour solicitation, as a host with the stranger's MAC sends it. */
static void ask_for(struct address target, struct address asker)
{
	struct packet question = {.source_mac = stranger_mac, .source = asker};
	char body[24];

	if (telling->is_ipv6) {
		question.kind = PACKET_ICMP;
		question.icmp.type = ICMP6_SOLICITATION;
		question.destination = network_address("ff02::1:ff00:0");
		memcpy(question.destination.bytes + 13, target.bytes + 13, 3);
		question.destination_mac = (struct mac){{0x33, 0x33}};
		memcpy(question.destination_mac.bytes + 2, question.destination.bytes + 12, 4);
		memcpy(span_put(mempcpy(body, &target, 16), SPAN("\1\1")), &stranger_mac,
		       MAC_BYTES);
		question.payload = (struct span){body, sizeof(body)};
	} else {
		question.kind = PACKET_ARP;
		question.arp = (struct packet_arp){.operation = ARP_ASKS, .sender = stranger_mac};
		question.destination = target;
		question.destination_mac = everyone;
	}
	scene_send(&question);
}

static bool asks_for_server(const struct packet *packet, const void *context)
{
	struct address target, server = either(SERVER_IPV4, SERVER_IPV6);

	(void)context;
	return network_asks_for(packet, &target) && address_equal(&target, &server);
}

static void answer_for_server(struct mac mac)
{
	const struct packet *question = scene_take_if(asks_for_server, NULL);
	struct network_scratch scratch;

	CHECK(question, "the box did not ask for its server");
	struct packet answer = network_neighbour_answer(question, mac, &scratch);
	scene_send(&answer);
}

static struct packet ping(struct address target, const char *payload)
{
	struct packet packet = new_client().header;

	packet.kind = PACKET_ICMP;
	packet.icmp =
		(struct packet_icmp){telling->is_ipv6 ? ICMP6_PING : ICMP4_PING, 0, 0x12340007};
	packet.destination = target;
	packet.payload = span_of(payload);
	return packet;
}

static void the_box_says_once_where_its_address_is(void **state)
{
	struct address own = either(BOX_IPV4, BOX_IPV6);

	(void)state;
	BEGIN();
	/* The router is a neighbour, so its question visits every lcore. */
	ask_for(own, either(ROUTER_IPV4, ROUTER_IPV6));

	const struct packet *answer = scene_take();
	assert_true(mac_equal(answer->destination_mac, stranger_mac));
	assert_true(address_equal(&answer->source, &own));
	if (telling->is_ipv6) {
		assert_int_equal(answer->icmp.type, ICMP6_ADVERTISEMENT);
		assert_int_equal(answer->icmp.word, 0x60000000); /* solicited, override */
		assert_int_equal(answer->hop_limit, 255);
		assert_memory_equal(answer->payload.data, &own, 16);
		assert_memory_equal(answer->payload.data + 16, "\2\1\2\0\0\0\xb0\0", 8);
	} else {
		assert_int_equal(answer->arp.operation, ARP_ANSWERS);
		assert_true(mac_equal(answer->arp.sender, network_box_mac(0)));
		assert_true(mac_equal(answer->arp.target, stranger_mac));
	}
	assert_box_is_silent();
}

static void questions_for_other_addresses_get_no_answer(void **state)
{
	(void)state;
	BEGIN();
	ask_for(either("198.18.0.9", "2001:db8::9"), either("198.18.0.7", "2001:db8::7"));
	assert_box_is_silent();
	assert_int_equal(drops(NOT_OURS), 1);
}

static void a_ping_comes_back_with_its_payload(void **state)
{
	static const size_t lengths[] = {0, 1, 57, 1400};

	(void)state;
	BEGIN();
	for (size_t i = 0; i < ARRAY_LENGTH(lengths); i++) {
		struct packet request = ping(either(BOX_IPV4, BOX_IPV6), filler(lengths[i]));

		scene_send(&request);
		const struct packet *reply = scene_take();
		assert_int_equal(reply->icmp.type, telling->is_ipv6 ? ICMP6_PONG : ICMP4_PONG);
		assert_int_equal(reply->icmp.word, request.icmp.word);
		assert_true(address_equal(&reply->destination, &request.source));
		assert_true(span_equal(reply->payload, request.payload));
	}
}

static void a_ping_to_everyone_or_to_another_gets_no_answer(void **state)
{
	(void)state;
	BEGIN();
	struct packet broadcast = ping(either("198.18.0.255", "ff02::1"), "x");
	struct packet astray = ping(either("198.18.0.9", "2001:db8::9"), "x");

	broadcast.destination_mac = everyone;
	scene_send(&broadcast);
	scene_send(&astray);
	assert_box_is_silent();
}

static void a_damaged_or_blacklisted_ping_gets_no_answer(void **state)
{
	(void)state;
	BEGIN();
	struct packet request = ping(either(BOX_IPV4, BOX_IPV6), filler(40));
	uint8_t frame[FRAME_ROOM_BYTES];
	size_t length = packet_write(&request, frame);

	frame[length - 1] ^= 1;
	scene_send_frame(0, frame, length);
	assert_int_equal(drops(BAD_CHECKSUM), 1);
	box_list_address(scene.box, LIST_BLACKLIST, &request.source);
	scene_send(&request);
	assert_int_equal(drops(BLACKLISTED), 1);
	assert_box_is_silent();
}

static void a_held_syn_leaves_as_soon_as_the_server_is_found(void **state)
{
	(void)state;
	scene.neighbours_are_silent = true;
	BEGIN();
	for (int i = 0; i < 12; i++)
		client_asking(ADMITTED);
	assert_no_server_called();

	answer_for_server(stranger_mac);
	for (int i = 0; i < 12; i++)
		assert_true(mac_equal(accepted_server().header.source_mac, stranger_mac));
}

static void every_lcore_follows_a_server_to_its_new_mac(void **state)
{
	(void)state;
	BEGIN();
	scene.neighbours_are_silent = true;
	scene_wait(60 * SECONDS);
	answer_for_server(stranger_mac);

	for (int i = 0; i < 12; i++) {
		client_asking(ADMITTED);
		assert_true(mac_equal(accepted_server().header.source_mac, stranger_mac));
	}
}

/* RFC 4861 section 7.1.2: only a hop limit of 255 shows that the sender is on the link. */
static void an_advertisement_that_crossed_a_router_moves_no_server(void **state)
{
	struct address server = network_address(SERVER_IPV6);
	struct network_scratch scratch;
	struct packet question = {
		.kind = PACKET_ICMP,
		.source_mac = network_box_mac(0),
		.source = network_address(BOX_IPV6),
		.hop_limit = 255,
		.icmp.type = ICMP6_SOLICITATION,
		.payload = {(const char *)&server, sizeof(server)},
	};
	struct packet forged = network_neighbour_answer(&question, stranger_mac, &scratch);

	(void)state;
	BEGIN(.servers = "'[" SERVER_IPV6 "]:8080'");
	for (unsigned hop_limit = 254; hop_limit <= 255; hop_limit++) {
		forged.hop_limit = hop_limit;
		scene_send(&forged);
		client_asking(ADMITTED);
		assert_int_equal(mac_equal(peer_server(0).header.source_mac, stranger_mac),
				 hop_limit == 255);
	}
}

static void a_server_that_is_never_found_gives_504(void **state)
{
	(void)state;
	scene.neighbours_are_silent = true;
	BEGIN();
	struct peer client = client_asking(ADMITTED);

	assert_int_equal(status_of(peer_await(&client, 10 * SECONDS)->payload.data), 504);
}

static void a_server_off_the_link_is_reached_through_the_gateway(void **state)
{
	struct address router = either(ROUTER_IPV4, ROUTER_IPV6);

	(void)state;
	BEGIN(.servers = telling->is_ipv6 ? "'[2001:db8:7::10]:8080'" : "'198.18.7.10:8080'");
	assert_true(mac_equal(finished_exchange().server.header.source_mac, network_mac(&router)));
}

static void a_client_is_answered_at_the_mac_it_came_from(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();

	client.header.source_mac = stranger_mac;
	assert_true(mac_equal(peer_knock(&client)->destination_mac, stranger_mac));
	struct exchange exchange = download_to(client, 10);
	assert_true(mac_equal(peer_take_content(&exchange.client)->destination_mac, stranger_mac));
}

static void a_shared_address_is_served_through_the_gateway_and_never_claimed(void **state)
{
	struct address shared = either("198.18.0.100", "2001:db8::100");
	struct address router = either(ROUTER_IPV4, ROUTER_IPV6);

	(void)state;
	BEGIN(.listen = "'198.18.0.100:80', '[2001:db8::100]:80'");
	ask_for(shared, either("198.18.0.7", "2001:db8::7"));
	assert_box_is_silent();

	struct peer client = new_client();
	client.header.destination = shared;
	client.header.source_mac = stranger_mac; /* a director that only passes traffic inward */
	assert_true(mac_equal(peer_knock(&client)->destination_mac, network_mac(&router)));
	struct exchange exchange = download_to(client, 10);
	assert_true(mac_equal(peer_take_content(&exchange.client)->destination_mac,
			      network_mac(&router)));
	assert_false(address_equal(&exchange.server.header.destination, &shared));
}

/* The box itself checks the tag of every frame that leaves. */
static void a_tagged_port_serves_only_its_vlan(void **state)
{
	(void)state;
	BEGIN(.ports = PORT_WITH("vlan: 100"));
	struct peer client = new_client();
	struct packet syn = peer_syn(&client);

	scene_send(&syn);
	syn.vlan = 101;
	scene_send(&syn);
	assert_box_is_silent();
	assert_int_equal(drops(NOT_OURS), 2);

	client.header.vlan = 100;
	struct exchange exchange = download_to(client, 5000);
	assert_string_equal(body_of(peer_read(&exchange.client)), filler(5000));
}

static void an_untagged_port_drops_tagged_frames(void **state)
{
	(void)state;
	BEGIN();
	struct peer client = new_client();
	struct packet syn = peer_syn(&client);

	syn.vlan = 100;
	scene_send(&syn);
	assert_box_is_silent();
	assert_int_equal(drops(NOT_OURS), 1);
}

static void a_small_mtu_bounds_both_legs(void **state)
{
	(void)state;
	BEGIN(.ports = PORT_WITH("mtu: 1280"));
	struct exchange exchange = download_to(new_client(), 5000);

	assert_int_equal(exchange.client.box_mss, full_mss() - 220);
	assert_int_equal(exchange.server.box_mss, full_mss() - 220);
	assert_string_equal(body_of(peer_read(&exchange.client)), filler(5000));
}

static void begin_with_two_ports(void)
{
	BEGIN(.ports = PORT_WITH("mtu: 1500") ", {driver: dpdk, device: net_null1, vlan: 7,"
					      " addresses: ['198.18.1.1/24', '2001:db8:2::1/64']}",
	      .servers = telling->is_ipv6 ? "'[2001:db8:2::10]:8080'" : "'198.18.1.10:8080'");
}

static void clients_use_the_outside_port_and_servers_the_inside_one(void **state)
{
	struct address inside = either("198.18.1.1", "2001:db8:2::1");

	(void)state;
	begin_with_two_ports();
	struct exchange exchange = download_to(new_client(), 10);

	assert_int_equal(exchange.server.header.port, 1);
	assert_true(address_equal(&exchange.server.header.destination, &inside));
	assert_int_equal(peer_take_content(&exchange.client)->port, 0);
}

static void the_outside_cannot_speak_for_a_server(void **state)
{
	(void)state;
	begin_with_two_ports();
	struct exchange exchange = exchange_of(new_client(), ADMITTED);
	struct peer impostor = exchange.server;

	impostor.header.port = 0;
	impostor.header.vlan = 0;
	impostor.header.destination_mac = network_box_mac(0);
	peer_send(&impostor, "HTTP/1.1 418 Forged\r\nContent-Length: 0\r\n\r\n");
	assert_string_equal(peer_read(&exchange.client), "");
	peer_send(&exchange.server, OK);
	assert_status(&exchange.client, 200);
}

static void two_hundred_server_connections_all_find_their_lcore(void **state)
{
	static struct exchange exchanges[200];

	(void)state;
	BEGIN(.tables = {.connections = 2048, .backend_connections = 2048});
	for (size_t i = 0; i < ARRAY_LENGTH(exchanges); i++)
		exchanges[i] = exchange_of(new_client(), ADMITTED);
	for (size_t i = 0; i < ARRAY_LENGTH(exchanges); i++) {
		peer_send(&exchanges[i].server, OK);
		assert_status(&exchanges[i].client, 200);
		assert_null(peer_take_content(&exchanges[i].server));
		assert_false(exchanges[i].client.got_reset);
	}
	assert_int_equal(events(BACKEND_CONNECTS), ARRAY_LENGTH(exchanges));
}

static void no_server_is_called_from_a_port_that_a_service_listens_on(void **state)
{
	(void)state;
	BEGIN();
	uint16_t usual = exchange_of(new_client(), ADMITTED).server.header.tcp.destination_port;

	BEGIN(.listen = text("'%s:80', '[%s]:80', '%s:%u', '[%s]:%u'", BOX_IPV4, BOX_IPV6, BOX_IPV4,
			     usual, BOX_IPV6, usual));
	assert_int_not_equal(finished_exchange().server.header.tcp.destination_port, usual);
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(the_box_says_once_where_its_address_is),
		STORY(questions_for_other_addresses_get_no_answer),
		STORY(a_ping_comes_back_with_its_payload),
		STORY(a_ping_to_everyone_or_to_another_gets_no_answer),
		STORY(a_damaged_or_blacklisted_ping_gets_no_answer),
		STORY(a_held_syn_leaves_as_soon_as_the_server_is_found),
		STORY(every_lcore_follows_a_server_to_its_new_mac),
		STORY(an_advertisement_that_crossed_a_router_moves_no_server),
		STORY(a_server_that_is_never_found_gives_504),
		STORY(a_server_off_the_link_is_reached_through_the_gateway),
		STORY(a_client_is_answered_at_the_mac_it_came_from),
		STORY(a_shared_address_is_served_through_the_gateway_and_never_claimed),
		STORY(a_tagged_port_serves_only_its_vlan),
		STORY(an_untagged_port_drops_tagged_frames),
		STORY(a_small_mtu_bounds_both_legs),
		STORY(clients_use_the_outside_port_and_servers_the_inside_one),
		STORY(the_outside_cannot_speak_for_a_server),
		STORY(two_hundred_server_connections_all_find_their_lcore),
		STORY(no_server_is_called_from_a_port_that_a_service_listens_on),
	};

	return TELL(stories);
}
