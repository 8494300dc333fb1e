/* Which frames are the engine's, and which stay the host's. */
#include "rig.h"

#define SSH_PORT 22

static struct packet segment_to(uint16_t port, struct address source)
{
	struct packet segment = syn_from(source);

	segment.tcp = (struct packet_tcp){
		.source_port = SERVER_PORT, .destination_port = port, .flags = ACK};
	return segment;
}

static struct packet ping_from(struct address source)
{
	struct packet ping = syn_from(source);

	ping.kind = PACKET_ICMP;
	ping.icmp.type = address_is_ipv4(&source) ? ICMP4_PING : ICMP6_PING;
	return ping;
}

/* ARP or NDP. */
static struct packet question(struct address asker, const struct address *target)
{
	struct packet packet = syn_from(asker);

	packet.destination_mac = (struct mac){{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
	if (address_is_ipv4(&asker)) {
		packet.kind = PACKET_ARP;
		packet.destination = *target;
		packet.arp =
			(struct packet_arp){.operation = ARP_ASKS, .sender = packet.source_mac};
	} else {
		packet.kind = PACKET_ICMP;
		packet.destination = network_address("ff02::1:ff00:1");
		packet.icmp.type = ICMP6_SOLICITATION;
		packet.payload = (struct span){(const char *)target, sizeof(*target)};
	}
	return packet;
}

static enum way way_of_udp(struct address source)
{
	struct packet packet = segment_to(SERVICE_PORT, source);
	struct wire_frame frame = frame_of(&packet);

	frame.bytes[PACKET_LINK_BYTES + (address_is_ipv4(&source) ? 9 : 6)] = IPPROTO_UDP;
	return gate_run(&frame);
}

static struct packet too_big(bool is_ipv6)
{
	struct packet sent = segment_to(40000, network_client(1, is_ipv6));
	static struct network_scratch scratch;

	sent.source = sent.destination;
	sent.source_mac = network_box_mac(0);
	return network_too_big(&sent, 1280, &scratch);
}

static enum way way_of_too_big(bool is_ipv6)
{
	return gate_way(too_big(is_ipv6));
}

static void block_everyone(void)
{
	rig_edit(LIST_BLACKLIST, LIST_ADD, prefix_of("0.0.0.0/0"));
	rig_edit(LIST_BLACKLIST, LIST_ADD, prefix_of("::/0"));
}

static void every_frame_for_an_address_of_ours_is_the_engines(void **state)
{
	(void)state;
	rig_start((struct rig_options){0});
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		struct address client = network_client(1, is_ipv6);
		struct address box = syn_from(client).destination;

		assert_int_equal(gate_way(segment_to(SERVICE_PORT, client)), TO_ENGINE);
		assert_int_equal(gate_way(segment_to(SSH_PORT, client)), TO_ENGINE);
		assert_int_equal(gate_way(ping_from(client)), TO_ENGINE);
		assert_int_equal(gate_way(question(client, &box)), TO_ENGINE);
		assert_int_equal(way_of_udp(client), TO_ENGINE);
		assert_int_equal(way_of_too_big(is_ipv6), TO_ENGINE);
	}
	assert_int_equal(gate_counters().events[EVENT_PASSED_TO_HOST], 0);
}

static void the_blacklist_takes_tcp_and_ping_and_spares_neighbours(void **state)
{
	(void)state;
	rig_start((struct rig_options){0});
	block_everyone();
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		struct address client = network_client(1, is_ipv6);
		struct address box = syn_from(client).destination;

		assert_int_equal(gate_way(segment_to(SERVICE_PORT, client)), DROPPED);
		assert_int_equal(gate_way(ping_from(client)), DROPPED);
		assert_int_equal(gate_way(question(client, &box)), TO_ENGINE);
		assert_int_equal(way_of_too_big(is_ipv6), TO_ENGINE);
	}
}

static void other_addresses_stations_and_vlans_are_the_hosts_whoever_sends(void **state)
{
	(void)state;
	rig_start((struct rig_options){0});
	block_everyone();
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		struct address client = network_client(1, is_ipv6);
		struct address other = network_address(is_ipv6 ? "2001:db8::9" : "198.18.0.9");
		struct packet packets[] = {syn_from(client), ping_from(client), syn_from(client),
					   syn_from(client), question(client, &other)};

		packets[0].destination = packets[1].destination = other;
		packets[2].destination_mac.bytes[5] ^= 1;
		packets[3].vlan = 7;
		for (size_t i = 0; i < ARRAY_LENGTH(packets); i++)
			assert_int_equal(gate_way(packets[i]), TO_HOST);
	}
	assert_int_equal(gate_counters().events[EVENT_PASSED_TO_HOST], 10);
}

static void a_tagged_port_takes_only_its_own_vlan(void **state)
{
	struct packet syn = syn_from(network_client(1, false));

	(void)state;
	rig_start((struct rig_options){.port_keys = "vlan: 100,"});
	block_everyone();
	for (syn.vlan = 0; syn.vlan <= 200; syn.vlan += 100)
		assert_int_equal(gate_way(syn), syn.vlan == 100 ? DROPPED : TO_HOST);
}

static void a_stump_of_ours_is_the_engines_and_another_protocol_the_hosts(void **state)
{
	(void)state;
	rig_start((struct rig_options){0});
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		struct packet syn = syn_from(network_client(1, is_ipv6));
		struct wire_frame frame = frame_of(&syn);
		size_t whole = frame.length, ip_end = PACKET_LINK_BYTES + (is_ipv6 ? 40 : 20);

		for (frame.length = ip_end; frame.length < whole; frame.length++)
			assert_int_equal(gate_run(&frame), TO_ENGINE);
		frame.bytes[12] = 0x88;
		for (frame.length = PACKET_LINK_BYTES; frame.length <= whole; frame.length++)
			assert_int_equal(gate_run(&frame), TO_HOST);
	}
}

static void of_a_shared_address_only_our_tcp_ports_are_taken(void **state)
{
	(void)state;
	rig_start((struct rig_options){.host_shares_addresses = true});
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		struct address client = network_client(1, is_ipv6);
		struct address server = network_address(is_ipv6 ? SERVER_IPV6 : SERVER_IPV4);

		assert_int_equal(gate_way(syn_from(client)), ANSWERED);
		assert_int_equal(gate_way(segment_to(SERVICE_PORT, client)), TO_ENGINE);
		assert_int_equal(gate_way(segment_to(60999, server)), TO_HOST);
		assert_int_equal(gate_way(segment_to(61000, server)), TO_ENGINE);
		assert_int_equal(gate_way(segment_to(65000, server)), TO_ENGINE);
		assert_int_equal(gate_way(segment_to(65001, server)), TO_HOST);
		assert_int_equal(gate_way(segment_to(61000, client)), TO_HOST);
	}
}

static void the_gate_follows_a_reload(void **state)
{
	struct address client = network_client(1, false), server = network_address("198.18.0.99");
	struct departed departed = {1, 1, {{network_address(BOX_IPV4), 81}}, {{server, 8080}}};
	struct packet syn = syn_from(client);

	(void)state;
	syn.tcp.destination_port = 81;
	rig_start((struct rig_options){.host_shares_addresses = true});
	assert_int_equal(gate_way(syn), TO_HOST);
	rig_reload((struct rig_options){.more_listeners = "'" BOX_IPV4 ":81',"}, NULL);
	assert_int_equal(gate_way(syn), ANSWERED);

	rig_reload((struct rig_options){0}, &departed);
	assert_int_equal(gate_way(syn), TO_HOST);
	assert_int_equal(gate_way(segment_to(81, client)), TO_ENGINE);
	assert_int_equal(gate_way(segment_to(61000, server)), TO_ENGINE);

	block_everyone();
	assert_int_equal(gate_way(syn_from(client)), DROPPED);
	rig_reload((struct rig_options){.top_keys = "blacklist: {action: refuse},"}, NULL);
	assert_int_equal(gate_way(syn_from(client)), ANSWERED);
	assert_int_equal(gate_way(segment_to(81, client)), TO_HOST);
	assert_int_equal(gate_way(segment_to(61000, server)), TO_HOST);
}

static void the_blacklist_locks_nobody_out_of_the_host(void **state)
{
	(void)state;
	rig_start((struct rig_options){.host_shares_addresses = true});
	block_everyone();
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		struct address client = network_client(1, is_ipv6);

		assert_int_equal(gate_way(syn_from(client)), DROPPED);
		assert_int_equal(gate_way(segment_to(SSH_PORT, client)), TO_HOST);
		assert_int_equal(gate_way(ping_from(client)), TO_HOST);
		assert_int_equal(way_of_udp(client), TO_HOST);
	}
}

static void on_a_shared_address_both_hear_of_neighbours_and_narrow_paths(void **state)
{
	(void)state;
	rig_start((struct rig_options){.host_shares_addresses = true});
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		struct address client = network_client(1, is_ipv6);
		struct address server = network_address(is_ipv6 ? SERVER_IPV6 : SERVER_IPV4);
		struct address box = syn_from(client).destination;

		assert_int_equal(gate_way(question(client, &box)), TO_HOST);
		assert_int_equal(gate_way(question(server, &box)), TO_BOTH);
		assert_int_equal(way_of_too_big(is_ipv6), TO_BOTH);
	}
}

static void too_big_is_copied_only_for_an_address_that_the_engine_sends_from(void **state)
{
	(void)state;
	rig_start((struct rig_options){.more_listeners = "'198.19.9.8:81', '[2001:db8:9::8]:81',"});
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		struct packet packet = too_big(is_ipv6);

		packet.destination = network_address(is_ipv6 ? "2001:db8:9::8" : "198.19.9.8");
		assert_int_equal(gate_way(packet), TO_BOTH);
		packet.destination.bytes[15]++;
		assert_int_equal(gate_way(packet), TO_HOST);
	}
}

static void no_distant_sender_crowds_neighbours_out_of_the_copies(void **state)
{
	struct address server = network_address(SERVER_IPV4), box = network_address(BOX_IPV4);
	struct address server6 = network_address(SERVER_IPV6), box6 = network_address(BOX_IPV6);
	struct packet solicitation = question(server6, &box6);
	struct wire_frame forwarded = frame_of(&solicitation);

	(void)state;
	rig_start((struct rig_options){.host_shares_addresses = true});
	forwarded.bytes[PACKET_LINK_BYTES + 7]--; /* the hop limit */
	assert_int_equal(gate_run(&forwarded), TO_HOST);

	gate_flood(too_big(false), 2000);
	uint64_t missed = gate_counters().drops[DROP_PORT_MISSED];
	assert_in_range(missed, 1, 1999);
	gate_flood(question(server, &box), 300);
	assert_int_equal(gate_counters().drops[DROP_PORT_MISSED], missed);
	assert_int_equal(gate_way(question(server, &box)), TO_BOTH);
}

static void the_last_of_the_most_listeners_is_found(void **state)
{
	struct packet syn = syn_from(network_client(1, false));
	char listeners[POLICY_MAX_LISTENERS * ADDRESS_TEXT_BYTES], *end = listeners;

	(void)state;
	for (int port = 1001; port <= 1000 + POLICY_MAX_LISTENERS - 2; port++)
		end += sprintf(end, "'" BOX_IPV4 ":%d',", port);
	rig_start((struct rig_options){.more_listeners = listeners, .host_shares_addresses = true});
	assert_int_equal(gate_way(syn_from(network_client(1, true))), ANSWERED);
	syn.tcp.destination_port = 1000;
	assert_int_equal(gate_way(syn), TO_HOST);
}

static void a_long_frame_is_dropped_only_if_it_is_ours(void **state)
{
	(void)state;
	rig_start((struct rig_options){.host_shares_addresses = true});
	for (int is_ours = 0; is_ours < 2; is_ours++) {
		struct packet packet =
			segment_to(is_ours ? SERVICE_PORT : SSH_PORT, network_client(1, false));
		struct wire_frame frame = frame_of(&packet);

		frame.length = FRAME_ROOM_BYTES + 1;
		assert_int_equal(gate_run(&frame), is_ours ? DROPPED : TO_HOST);
		assert_int_equal(gate_counters().drops[DROP_TOO_LONG], is_ours);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_frame_for_an_address_of_ours_is_the_engines),
		cmocka_unit_test(the_blacklist_takes_tcp_and_ping_and_spares_neighbours),
		cmocka_unit_test(other_addresses_stations_and_vlans_are_the_hosts_whoever_sends),
		cmocka_unit_test(a_tagged_port_takes_only_its_own_vlan),
		cmocka_unit_test(a_stump_of_ours_is_the_engines_and_another_protocol_the_hosts),
		cmocka_unit_test(of_a_shared_address_only_our_tcp_ports_are_taken),
		cmocka_unit_test(the_blacklist_locks_nobody_out_of_the_host),
		cmocka_unit_test(on_a_shared_address_both_hear_of_neighbours_and_narrow_paths),
		cmocka_unit_test(the_gate_follows_a_reload),
		cmocka_unit_test(too_big_is_copied_only_for_an_address_that_the_engine_sends_from),
		cmocka_unit_test(no_distant_sender_crowds_neighbours_out_of_the_copies),
		cmocka_unit_test(the_last_of_the_most_listeners_is_found),
		cmocka_unit_test(a_long_frame_is_dropped_only_if_it_is_ours),
	};

	return cmocka_run_group_tests(tests, rig_prepare, rig_finish);
}
