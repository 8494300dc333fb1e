/* The imaginary hosts around a box: their addresses, and their part in ARP, NDP and ICMP. */
#pragma once

#include "harness/packet.h"

#define BOX_IPV4 "198.18.0.1"
#define BOX_IPV6 "2001:db8::1"
#define ROUTER_IPV4 "198.18.0.2"
#define ROUTER_IPV6 "2001:db8::2"
#define SERVER_IPV4 "198.18.0.10"
#define SERVER_IPV6 "2001:db8::10"
#define SERVICE_PORT 80
#define SERVER_PORT 8080

/* Room for the payload of the packets made here. */
struct network_scratch {
	char bytes[128];
};

struct address network_address(const char *text);

/* Behind the router. Each number has its own address, and for IPv6 its own /64. */
struct address network_client(unsigned number, bool is_ipv6);

struct mac network_box_mac(uint8_t port);
/* A neighbour's own MAC, or the router's for a client. */
struct mac network_mac(const struct address *host);

/* A segment for the box's first port, with only its addresses filled in. */
struct packet network_segment(const struct socket_address *from, const struct socket_address *to);

/* Whether the packet is an ARP request or a neighbour solicitation, and for which address. */
bool network_asks_for(const struct packet *packet, struct address *target);
struct packet network_neighbour_answer(const struct packet *question, struct mac mac,
				       struct network_scratch *scratch);

/* What the router says about a segment from the box that does not fit its next link. */
struct packet network_too_big(const struct packet *segment, unsigned mtu,
			      struct network_scratch *scratch);
