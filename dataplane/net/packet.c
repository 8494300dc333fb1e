#include "net/packet.h"

#define NEIGHBOUR_HOP_LIMIT 255 /* RFC 4861 section 7.1 */
#define MOST_EXTENSION_HEADERS 4

static bool refuse(enum drop_reason *reason, enum drop_reason why)
{
	*reason = why;
	return false;
}

/* RFC 791. */
static bool parse_ipv4(struct packet *packet, enum drop_reason *reason)
{
	const struct ipv4_header *ip = (const void *)packet->body;

	if (packet->body_length < sizeof(*ip) || ip->version_and_words >> 4 != 4)
		return refuse(reason, DROP_MALFORMED);

	size_t header_bytes = (size_t)(ip->version_and_words & 15) * 4;
	size_t total_bytes = ntohs(ip->total_length);
	if (header_bytes < sizeof(*ip) || total_bytes < header_bytes ||
	    total_bytes > packet->body_length)
		return refuse(reason, DROP_MALFORMED);
	if (!packet->frame->checksum_verified &&
	    !checksum_is_right(checksum_sum_scalar(ip, header_bytes)))
		return refuse(reason, DROP_BAD_CHECKSUM);
	if (ip->fragment & htons(IPV4_FRAGMENT_MASK))
		return refuse(reason, DROP_FRAGMENT);

	packet->is_ipv4 = true;
	packet->flow.remote = address_from_ipv4(ip->source);
	packet->flow.local = address_from_ipv4(ip->destination);
	packet->body += header_bytes;
	packet->body_length = (uint16_t)(total_bytes - header_bytes);
	packet->kind = ip->protocol == IPPROTO_TCP ? PACKET_TCP : PACKET_ICMP;
	return ip->protocol == IPPROTO_TCP || ip->protocol == IPPROTO_ICMP ||
	       refuse(reason, DROP_NOT_OURS);
}

/* RFC 8200 section 4. */
static bool skip_extension_headers(struct packet *packet, uint8_t next, enum drop_reason *reason)
{
	for (int i = 0; next == IPPROTO_HOPOPTS || next == IPPROTO_DSTOPTS; i++) {
		if (i == MOST_EXTENSION_HEADERS || packet->body_length < 8)
			return refuse(reason, DROP_MALFORMED);

		unsigned bytes = 8 + packet->body[1] * 8;
		if (bytes > packet->body_length)
			return refuse(reason, DROP_MALFORMED);
		next = packet->body[0];
		packet->body += bytes;
		packet->body_length -= bytes;
	}
	packet->kind = next == IPPROTO_TCP ? PACKET_TCP : PACKET_ICMP;
	return next == IPPROTO_TCP || next == IPPROTO_ICMPV6 ||
	       refuse(reason, next == IPPROTO_FRAGMENT ? DROP_FRAGMENT : DROP_NOT_OURS);
}

static bool parse_ipv6(struct packet *packet, enum drop_reason *reason)
{
	const struct ipv6_header *ip = (const void *)packet->body;

	if (packet->body_length < sizeof(*ip) || ntohl(ip->version_and_label) >> 28 != 6 ||
	    ntohs(ip->payload_length) > packet->body_length - sizeof(*ip))
		return refuse(reason, DROP_MALFORMED);

	memcpy(packet->flow.remote.bytes, ip->source, sizeof(ip->source));
	memcpy(packet->flow.local.bytes, ip->destination, sizeof(ip->destination));
	/* A mapped address would pass for the IPv4 host it names. */
	if (address_is_ipv4(&packet->flow.remote) || address_is_ipv4(&packet->flow.local))
		return refuse(reason, DROP_BAD_SOURCE);

	packet->is_ipv4 = false;
	packet->hop_limit = ip->hop_limit;
	packet->body += sizeof(*ip);
	packet->body_length = ntohs(ip->payload_length);
	return skip_extension_headers(packet, ip->next_header, reason);
}

bool packet_parse(struct packet *packet, struct frame *frame, const struct interface *interface,
		  enum drop_reason *reason)
{
	const struct ethernet_header *ethernet = (const void *)frame->data;
	size_t link_bytes = sizeof(*ethernet);
	uint16_t vlan = 0;

	if (frame->length < sizeof(*ethernet) + sizeof(struct vlan_tag))
		return refuse(reason, DROP_MALFORMED);

	uint16_t type = ethernet->type;
	if (type == htons(ETHER_VLAN)) {
		const struct vlan_tag *tag = (const void *)(ethernet + 1);

		vlan = ntohs(tag->priority_and_id) & VLAN_ID_MASK;
		type = tag->type;
		link_bytes += sizeof(*tag);
	}

	packet->is_for_group = mac_is_group(ethernet->destination);
	if (vlan != interface->vlan ||
	    (!packet->is_for_group &&
	     memcmp(ethernet->destination, interface->traits.mac, MAC_BYTES) != 0))
		return refuse(reason, DROP_NOT_OURS);
	if (mac_is_group(ethernet->source))
		return refuse(reason, DROP_BAD_SOURCE);

	packet->frame = frame;
	packet->is_plain = false;
	packet->interface = interface;
	packet->body = frame->data + link_bytes;
	packet->body_length = (uint16_t)(frame->length - link_bytes);
	memcpy(packet->reply_mac, ethernet->source, MAC_BYTES);

	if (LIKELY(type == htons(ETHER_IPV4)))
		return parse_ipv4(packet, reason);
	if (type == htons(ETHER_IPV6))
		return parse_ipv6(packet, reason);
	packet->kind = PACKET_ARP;
	return type == htons(ETHER_ARP) || refuse(reason, DROP_NOT_OURS);
}

bool packet_is_answerable(const struct packet *packet)
{
	const struct address *source = &packet->flow.remote;

	if (address_equal(source, &packet->flow.local))
		return false;
	if (!packet->is_ipv4)
		return source->bytes[0] != 0xff && source->halves[0] != 0;

	uint8_t network = source->bytes[12];
	return network != 0 && network != IN_LOOPBACKNET && network < 224;
}

uint8_t *packet_write_ethernet(struct frame *frame, const struct interface *interface,
			       const uint8_t destination[MAC_BYTES], enum ether_type type)
{
	struct ethernet_header *ethernet = (void *)frame->data;

	memcpy(ethernet->destination, destination, MAC_BYTES);
	memcpy(ethernet->source, interface->traits.mac, MAC_BYTES);
	ethernet->type = htons(interface->vlan ? ETHER_VLAN : type);
	if (interface->vlan)
		*(struct vlan_tag *)(ethernet + 1) =
			(struct vlan_tag){htons(interface->vlan), htons(type)};
	frame->offload_link_bytes = 0;
	frame->offload_ip_bytes = 0;
	return frame->data + interface->link_bytes;
}

void interface_init(struct interface *interface, const struct port_settings *settings,
		    const struct port_traits *traits, uint8_t port)
{
	uint8_t link[sizeof(struct ethernet_header) + sizeof(struct vlan_tag)] = {0};
	const uint8_t anyone[MAC_BYTES] = {0};

	*interface = (struct interface){
		.settings = settings,
		.traits = *traits,
		.vlan = settings->vlan,
		.link_bytes = settings->vlan ? sizeof(link) : sizeof(struct ethernet_header),
		.port = port,
	};
	packet_write_ethernet(&(struct frame){.data = link}, interface, traits->mac, ETHER_IPV4);
	memcpy(interface->outbound_link, link + MAC_BYTES, sizeof(interface->outbound_link));
	memcpy(link + MAC_BYTES, anyone, MAC_BYTES);
	memcpy(interface->inbound_link, link, sizeof(interface->inbound_link));

	/* Of the source only its group bit matters, and of a tag only its id. */
	const uint8_t mask[] = {0xff,
				0xff,
				0xff,
				0xff,
				0xff,
				0xff,
				1,
				0,
				0,
				0,
				0,
				0,
				0xff,
				0xff,
				settings->vlan ? VLAN_ID_MASK >> 8 : 0,
				settings->vlan ? 0xff : 0};
	memcpy(interface->inbound_link_mask, mask, sizeof(mask));
}

static void write_ipv4(struct ipv4_header *ip, const struct flow *flow, uint8_t protocol,
		       size_t body_length, bool offloaded)
{
	uint16_t total_length = htons((uint16_t)(sizeof(*ip) + body_length));
	/* Summed from the values: reading back what was just stored would stall. */
	uint64_t sum = (uint64_t)htons(0x4500) + total_length + htons(IPV4_DONT_FRAGMENT) +
		       htons(PACKET_HOP_LIMIT << 8 | protocol) + flow->local.words[3] +
		       flow->remote.words[3];

	*ip = (struct ipv4_header){
		.version_and_words = 0x45,
		.total_length = total_length,
		.fragment = htons(IPV4_DONT_FRAGMENT),
		.time_to_live = PACKET_HOP_LIMIT,
		.protocol = protocol,
		.checksum = offloaded ? 0 : checksum_finish(sum),
		.source = flow->local.words[3],
		.destination = flow->remote.words[3],
	};
}

static void write_ipv6(struct ipv6_header *ip, const struct flow *flow, uint8_t protocol,
		       size_t body_length)
{
	ip->version_and_label = htonl(6u << 28);
	ip->payload_length = htons((uint16_t)body_length);
	ip->next_header = protocol;
	ip->hop_limit = protocol == IPPROTO_ICMPV6 ? NEIGHBOUR_HOP_LIMIT : PACKET_HOP_LIMIT;
	memcpy(ip->source, flow->local.bytes, sizeof(ip->source));
	memcpy(ip->destination, flow->remote.bytes, sizeof(ip->destination));
}

void packet_write_ip(struct frame *frame, const struct interface *interface,
		     const uint8_t destination[MAC_BYTES], const struct flow *flow,
		     uint8_t protocol, size_t body_length)
{
	bool ipv4 = address_is_ipv4(&flow->local);
	bool offloaded = interface->traits.checksum_offload && protocol == IPPROTO_TCP;
	void *ip = packet_write_ethernet(frame, interface, destination,
					 ipv4 ? ETHER_IPV4 : ETHER_IPV6);

	if (ipv4)
		write_ipv4(ip, flow, protocol, body_length, offloaded);
	else
		write_ipv6(ip, flow, protocol, body_length);
	if (offloaded) {
		frame->offload_link_bytes = interface->link_bytes;
		frame->offload_ip_bytes = (uint8_t)ip_header_bytes(ipv4);
	}
	frame->length = (uint16_t)(interface->link_bytes + ip_header_bytes(ipv4) + body_length);
}
