/* ICMP (RFC 792) and ICMPv6 (RFC 4443): ping, and word that a segment of ours was too big. */
#pragma once

#include "net/network.h"

enum icmp_kind {
	ICMP_KIND_ECHO,
	ICMP_KIND_TOO_BIG,
	ICMP_KIND_NEIGHBOUR, /* for ndp_receive */
	ICMP_KIND_OTHER,
	ICMP_KIND_DROPPED, /* and counted */
};

#define ICMPV6_ROUTER_ADVERTISEMENT 134
#define ICMPV6_NEIGHBOUR_SOLICITATION 135
#define ICMPV6_NEIGHBOUR_ADVERTISEMENT 136

/* Checks the message's length and checksum, and says what it is. */
enum icmp_kind icmp_classify(struct network *network, const struct packet *packet);

void icmp_answer_echo(struct network *network, const struct packet *packet);

struct too_big {
	struct flow flow;
	uint32_t sequence; /* of the segment that did not fit */
	uint32_t mtu;
};

/* False if the message does not quote a TCP segment. */
bool icmp_read_too_big(const struct packet *packet, struct too_big *report);

/* Writes the checksum and every header around a message that is already in place. */
void icmp_write(struct frame *frame, const struct interface *interface,
		const uint8_t destination[MAC_BYTES], const struct flow *flow, size_t length);
