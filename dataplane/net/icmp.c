#include "net/icmp.h"

#include "net/to_host.h"

enum {
	ICMPV4_ECHO_REPLY = 0,
	ICMPV4_UNREACHABLE = 3,
	ICMPV4_UNREACHABLE_NEEDS_FRAGMENTING = 4,
	ICMPV4_ECHO = 8,
	ICMPV6_TOO_BIG = 2,
	ICMPV6_ECHO = 128,
	ICMPV6_ECHO_REPLY = 129,
};

/* An error is only sure to quote the ports and the sequence number. */
#define QUOTED_TCP_BYTES 8

static uint64_t message_sum(const struct flow *flow, const void *message, size_t length)
{
	uint64_t sum = checksum_sum(message, length);

	if (address_is_ipv4(&flow->local))
		return sum;
	return sum + packet_pseudo_header_sum(flow, IPPROTO_ICMPV6, length);
}

static enum icmp_kind drop(struct network *network, enum drop_reason reason)
{
	count_drop(network->counters, reason);
	return ICMP_KIND_DROPPED;
}

enum icmp_kind icmp_classify(struct network *network, const struct packet *packet)
{
	const struct icmp_header *icmp = (const void *)packet->body;

	if (packet->body_length < sizeof(*icmp))
		return drop(network, DROP_MALFORMED);
	if (!checksum_is_right(message_sum(&packet->flow, icmp, packet->body_length)))
		return drop(network, DROP_BAD_CHECKSUM);

	if (icmp->type == (packet->is_ipv4 ? ICMPV4_ECHO : ICMPV6_ECHO))
		return ICMP_KIND_ECHO;
	if (packet->is_ipv4) {
		if (icmp->type == ICMPV4_UNREACHABLE &&
		    icmp->code == ICMPV4_UNREACHABLE_NEEDS_FRAGMENTING)
			return ICMP_KIND_TOO_BIG;
	} else if (icmp->type == ICMPV6_TOO_BIG) {
		return ICMP_KIND_TOO_BIG;
	} else if (icmp->type == ICMPV6_NEIGHBOUR_SOLICITATION ||
		   icmp->type == ICMPV6_NEIGHBOUR_ADVERTISEMENT) {
		return ICMP_KIND_NEIGHBOUR;
	} else if (icmp->type == ICMPV6_ROUTER_ADVERTISEMENT) {
		/* It would give the host an address and a default route on the tap. */
		return drop(network, DROP_NOT_OURS);
	}
	return ICMP_KIND_OTHER;
}

void icmp_write(struct frame *frame, const struct interface *interface,
		const uint8_t destination[MAC_BYTES], const struct flow *flow, size_t length)
{
	bool ipv4 = address_is_ipv4(&flow->local);
	struct icmp_header *icmp = (void *)packet_body_in(frame, interface, ipv4);

	icmp->checksum = 0;
	icmp->checksum = checksum_finish(message_sum(flow, icmp, length));
	packet_write_ip(frame, interface, destination, flow, ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6,
			length);
}

void icmp_answer_echo(struct network *network, const struct packet *packet)
{
	const struct interface *interface = packet->interface;

	if (packet->is_for_group || !port_settings_owns(interface->settings, &packet->flow.local) ||
	    ip_header_bytes(packet->is_ipv4) + packet->body_length > interface->settings->mtu) {
		to_host_or_drop(network, packet->frame);
		return;
	}
	if (!packet_is_answerable(packet)) {
		count_drop(network->counters, DROP_BAD_SOURCE);
		return;
	}

	/* The reply carries no IP options, so its message may start earlier in the frame. */
	struct icmp_header *reply =
		memmove(packet_body_in(packet->frame, interface, packet->is_ipv4), packet->body,
			packet->body_length);
	reply->type = packet->is_ipv4 ? ICMPV4_ECHO_REPLY : ICMPV6_ECHO_REPLY;
	icmp_write(packet->frame, interface, packet->reply_mac, &packet->flow, packet->body_length);
	packet->frame->fate = FRAME_REPLY;
}

bool icmp_read_too_big(const struct packet *packet, struct too_big *report)
{
	const struct icmp_header *icmp = (const void *)packet->body;
	const uint8_t *quoted = (const uint8_t *)(icmp + 1);
	size_t ip_bytes = ip_header_bytes(packet->is_ipv4); /* we send no options */
	uint8_t protocol;

	if (packet->body_length < sizeof(*icmp) + ip_bytes + QUOTED_TCP_BYTES)
		return false;
	if (packet->is_ipv4) {
		const struct ipv4_header *ip = (const void *)quoted;

		protocol = ip->protocol;
		report->mtu = ntohl(icmp->detail) & UINT16_MAX;
		report->flow.local = address_from_ipv4(ip->source);
		report->flow.remote = address_from_ipv4(ip->destination);
	} else {
		const struct ipv6_header *ip = (const void *)quoted;

		protocol = ip->next_header;
		report->mtu = ntohl(icmp->detail);
		memcpy(report->flow.local.bytes, ip->source, sizeof(ip->source));
		memcpy(report->flow.remote.bytes, ip->destination, sizeof(ip->destination));
	}

	const uint8_t *tcp = quoted + ip_bytes;
	report->flow.local_port = ntohs(load16(tcp + offsetof(struct tcp_header, source_port)));
	report->flow.remote_port =
		ntohs(load16(tcp + offsetof(struct tcp_header, destination_port)));
	report->sequence = ntohl(load32(tcp + offsetof(struct tcp_header, sequence)));
	return protocol == IPPROTO_TCP;
}
