#include "harness/network.h"

#include "harness/check.h"

#define SOLICITED_AND_OVERRIDE 0x60000000
#define FRAGMENTATION_NEEDED 4

struct address network_address(const char *text)
{
	struct address address;

	CHECK(address_parse(span_of(text), &address), "%s is not an address", text);
	return address;
}

/* 198.19.0.0/16 and 2001:db8:1::/48. */
struct address network_client(unsigned number, bool is_ipv6)
{
	if (is_ipv6)
		return (struct address){.words = {htonl(0x20010db8),
						  htonl(0x10000 | (number & 0xffff)), 0, htonl(9)}};
	return address_from_ipv4(htonl(0xc6130000 | (number & 0xffff)));
}

struct mac network_box_mac(uint8_t port)
{
	return (struct mac){{2, 0, 0, 0, 0xb0, port}};
}

struct mac network_mac(const struct address *host)
{
	bool is_client = address_is_ipv4(host) ? host->bytes[13] == 19 : host->bytes[5] == 1;

	return (struct mac){{2, 0, 0, 0, 0, is_client ? 2 : host->bytes[15]}};
}

struct packet network_segment(const struct socket_address *from, const struct socket_address *to)
{
	return (struct packet){
		.kind = PACKET_TCP,
		.source_mac = network_mac(&from->address),
		.destination_mac = network_box_mac(0),
		.source = from->address,
		.destination = to->address,
		.tcp = {.source_port = from->port, .destination_port = to->port},
	};
}

bool network_asks_for(const struct packet *packet, struct address *target)
{
	if (packet->kind == PACKET_ARP) {
		*target = packet->destination;
		return packet->arp.operation == ARP_ASKS;
	}
	if (packet->kind != PACKET_ICMP || packet->icmp.type != ICMP6_SOLICITATION)
		return false;
	CHECK(packet->hop_limit == 255 && packet->payload.length >= sizeof(*target),
	      "no host would accept this neighbour solicitation");
	memcpy(target, packet->payload.data, sizeof(*target));
	return true;
}

struct packet network_neighbour_answer(const struct packet *question, struct mac mac,
				       struct network_scratch *scratch)
{
	struct packet answer = {
		.kind = question->kind,
		.port = question->port,
		.vlan = question->vlan,
		.source_mac = mac,
		.destination_mac = question->source_mac,
		.destination = question->source,
	};

	network_asks_for(question, &answer.source);
	if (question->kind == PACKET_ARP) {
		answer.arp = (struct packet_arp){ARP_ANSWERS, mac, question->source_mac};
		return answer;
	}
	char *end = mempcpy(scratch->bytes, &answer.source, sizeof(answer.source));
	end = mempcpy(span_put(end, SPAN("\2\1")), &mac, MAC_BYTES); /* target link-layer address */
	answer.icmp = (struct packet_icmp){ICMP6_ADVERTISEMENT, 0, SOLICITED_AND_OVERRIDE};
	answer.payload = (struct span){scratch->bytes, end - scratch->bytes};
	return answer;
}

struct packet network_too_big(const struct packet *segment, unsigned mtu,
			      struct network_scratch *scratch)
{
	bool is_ipv4 = address_is_ipv4(&segment->source);
	uint8_t quoted[FRAME_ROOM_BYTES];
	size_t link_bytes = PACKET_LINK_BYTES + (segment->vlan ? 4 : 0);
	size_t length = packet_write(segment, quoted) - link_bytes;

	/* An IPv4 router need quote no more than eight bytes of TCP (RFC 792). */
	length = MIN(length, is_ipv4 ? 28 : sizeof(scratch->bytes));
	memcpy(scratch->bytes, quoted + link_bytes, length);
	return (struct packet){
		.kind = PACKET_ICMP,
		.port = segment->port,
		.vlan = segment->vlan,
		.source_mac = segment->destination_mac,
		.destination_mac = segment->source_mac,
		.source = network_address(is_ipv4 ? ROUTER_IPV4 : ROUTER_IPV6),
		.destination = segment->source,
		.icmp = {is_ipv4 ? ICMP4_UNREACHABLE : ICMP6_TOO_BIG,
			 is_ipv4 ? FRAGMENTATION_NEEDED : 0, mtu},
		.payload = {scratch->bytes, length},
	};
}
