/* The Ethernet and IP layers: reads a frame's headers, and writes those of an outgoing one. */
#pragma once

#include "common/counters.h"
#include "common/settings.h"
#include "net/checksum.h"
#include "net/wire.h"

#define PACKET_HOP_LIMIT 64

/* One port, as the engine uses it. */
struct interface {
	const struct port_settings *settings;
	struct port_traits traits;
	uint16_t vlan;
	uint8_t link_bytes; /* the Ethernet header, with its tag if any */
	uint8_t port;

	/* For plain.h: how a frame for us starts, and what follows the destination in one of ours.
	 */
	uint8_t inbound_link[16];
	uint8_t inbound_link_mask[16];
	uint8_t outbound_link[12];
};

void interface_init(struct interface *interface, const struct port_settings *settings,
		    const struct port_traits *traits, uint8_t port);

enum packet_kind {
	PACKET_TCP,
	PACKET_ICMP, /* of the packet's own family */
	PACKET_ARP,
};

struct packet {
	struct frame *frame;
	const struct interface *interface;
	struct flow flow;     /* its ports are set by segment_parse */
	uint8_t *body;        /* what follows the IP header, or the ARP message */
	uint16_t body_length; /* by the IP header, so without Ethernet padding */
	uint8_t reply_mac[MAC_BYTES];
	uint8_t kind;
	uint8_t hop_limit;
	bool is_ipv4;
	bool is_for_group; /* sent to a broadcast or multicast MAC */
	bool is_plain;     /* see plain.h */
};

/* False, with the reason, for a frame that is not a whole packet of a kind above for this port. */
bool packet_parse(struct packet *packet, struct frame *frame, const struct interface *interface,
		  enum drop_reason *reason);

/* Whether the source is one host other than the destination, so that a reply makes sense. */
bool packet_is_answerable(const struct packet *packet);

static inline unsigned ip_header_bytes(bool ipv4)
{
	return ipv4 ? sizeof(struct ipv4_header) : sizeof(struct ipv6_header);
}

/* Where the body of an outgoing IP packet starts. */
static inline uint8_t *packet_body_in(const struct frame *frame, const struct interface *interface,
				      bool ipv4)
{
	return frame->data + interface->link_bytes + ip_header_bytes(ipv4);
}

/* The largest TCP payload that the port's MTU carries. */
static inline uint16_t interface_mss(const struct interface *interface, bool ipv4)
{
	return (uint16_t)(interface->settings->mtu - ip_header_bytes(ipv4) -
			  sizeof(struct tcp_header));
}

/* Returns the position after the header. */
uint8_t *packet_write_ethernet(struct frame *frame, const struct interface *interface,
			       const uint8_t destination[MAC_BYTES], enum ether_type type);

/* Writes Ethernet and IP headers from `flow->local` to `flow->remote`, and sets the length. */
void packet_write_ip(struct frame *frame, const struct interface *interface,
		     const uint8_t destination[MAC_BYTES], const struct flow *flow,
		     uint8_t protocol, size_t body_length);

static inline uint64_t packet_pseudo_header_sum(const struct flow *flow, uint8_t protocol,
						size_t body_length)
{
	uint64_t sum = (uint64_t)htons(protocol) + htons((uint16_t)body_length) +
		       flow->remote.words[3] + flow->local.words[3];

	if (!address_is_ipv4(&flow->local))
		for (int i = 0; i < 3; i++)
			sum += (uint64_t)flow->remote.words[i] + flow->local.words[i];
	return sum;
}
