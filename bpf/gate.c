/*
 * The gate: the XDP program that sees every frame of a port first. It drops what the blacklist
 * blocks, answers SYNs, sends the rest of Rushgate's frames to the engine, and leaves all others
 * to the host. In doubt it lets the engine decide, which has the same lists.
 */
#include "bpf/headers.h"
#include "bpf/lists.h"
#include "bpf/syn.h"

enum icmp_type {
	ICMPV4_UNREACHABLE = 3,
	ICMPV4_ECHO = 8,
	ICMPV6_TOO_BIG = 2,
	ICMPV6_ECHO = 128,
	ICMPV6_NEIGHBOUR_SOLICITATION = 135,
	ICMPV6_NEIGHBOUR_ADVERTISEMENT = 136,
};

#define ICMPV4_NEEDS_FRAGMENTING 4
#define NDP_HOP_LIMIT 255 /* RFC 4861, 7.1: no router has forwarded it */

struct icmp_header {
	uint8_t type;
	uint8_t code;
	uint8_t rest[6];
};

int ownership_of(uint32_t port, uint64_t high, uint64_t low);
int find_listener(uint64_t high, uint64_t low, uint32_t tcp_port);
int has_listener(uint64_t high, uint64_t low);
int copy_for_engine(struct xdp_md *frame, uint32_t port);
int rushgate(struct xdp_md *frame);

VERIFIED_ALONE int ownership_of(uint32_t port, uint64_t high, uint64_t low)
{
	const volatile struct gate_port *own = port ? &rules.ports[1] : &rules.ports[0];

	for (int i = 0; i < GATE_MAX_ADDRESSES && own->ownership[i] != GATE_FOREIGN; i++)
		if (own->addresses[i].low == low && own->addresses[i].high == high)
			return own->ownership[i];
	return GATE_FOREIGN;
}

VERIFIED_ALONE int find_listener(uint64_t high, uint64_t low, uint32_t tcp_port)
{
	const volatile struct gate_state *now = element_of(&state, 0);

	if (!now)
		return GATE_NOT_LISTENING;

	const volatile struct gate_listener *listeners = now->listeners[now->live_listeners & 1];
	for (int i = 0; i < GATE_MAX_LISTENERS && listeners[i].port != 0; i++)
		if (listeners[i].port == tcp_port && listeners[i].address.low == low &&
		    listeners[i].address.high == high)
			return listeners[i].listening;
	return GATE_NOT_LISTENING;
}

VERIFIED_ALONE int has_listener(uint64_t high, uint64_t low)
{
	const volatile struct gate_state *now = element_of(&state, 0);

	if (!now)
		return false;

	const volatile struct gate_listener *listeners = now->listeners[now->live_listeners & 1];
	for (int i = 0; i < GATE_MAX_LISTENERS && listeners[i].port != 0; i++)
		if (listeners[i].address.low == low && listeners[i].address.high == high)
			return true;
	return false;
}

/* A frame can go only one way, so one that both need passes to the host and is copied. */
VERIFIED_ALONE int copy_for_engine(struct xdp_md *frame, uint32_t port)
{
	struct gate_copy *copy = bpf_ringbuf_reserve(&copies, sizeof(*copy), 0);
	uint32_t length = 0;

	if (!copy)
		return counted(GATE_MISSED, XDP_PASS);
	for (; length < sizeof(copy->data); length++) {
		const uint8_t *byte = bytes_at(frame, length, 1);

		if (!byte)
			break;
		copy->data[length] = *byte;
	}
	copy->length = length;
	copy->port = port;
	bpf_ringbuf_submit(copy, 0);
	return XDP_PASS;
}

INLINE int ownership(uint32_t port, struct gate_address address)
{
	return ownership_of(port, address.high, address.low);
}

INLINE int drop_if_blocked(const struct headers *headers)
{
	return standing_of(headers->source, headers->destination) == STANDING_BLOCKED
		       ? counted(GATE_DROPPED, XDP_DROP)
		       : XDP_REDIRECT;
}

/* ARP or NDP: `speaker` says where it is, and asks or tells `hearer`. */
INLINE int sort_neighbourly(struct xdp_md *frame, uint32_t port, struct gate_address speaker,
			    struct gate_address hearer)
{
	if (ownership(port, hearer) == GATE_OURS)
		return XDP_REDIRECT;
	return is_friend(speaker) ? copy_for_engine(frame, port) : XDP_PASS;
}

INLINE int sort_ndp(struct xdp_md *frame, uint32_t port, const struct headers *headers, bool asks)
{
	const void *bytes = bytes_at(frame, headers->body_offset + sizeof(struct icmp_header),
				     sizeof(struct in6_addr));
	const struct ipv6hdr *ip = HEADER_AT(frame, headers->link_bytes, struct ipv6hdr);

	if (!bytes || !ip)
		return XDP_PASS;

	struct gate_address target = address_from_ipv6(bytes);
	struct gate_address hearer = asks ? target : headers->destination;
	if (ip->hop_limit != NDP_HOP_LIMIT)
		return ownership(port, hearer) == GATE_OURS ? XDP_REDIRECT : XDP_PASS;
	return sort_neighbourly(frame, port, asks ? headers->source : target, hearer);
}

/*
 * Only the engine knows whether the segment that was too big was one of its own. Anyone can send
 * these, so half of `copies` is kept for neighbours.
 */
INLINE int sort_too_big(struct xdp_md *frame, uint32_t port, struct gate_address destination)
{
	if (ownership(port, destination) == GATE_FOREIGN &&
	    !has_listener(destination.high, destination.low))
		return XDP_PASS;
	if (bpf_ringbuf_query(&copies, BPF_RB_AVAIL_DATA) > COPIES_BYTES / 2)
		return counted(GATE_MISSED, XDP_PASS);
	return copy_for_engine(frame, port);
}

/* Only ping obeys the blacklist: public lists hold the private ranges of routers. */
INLINE int sort_icmp(struct xdp_md *frame, uint32_t port, const struct headers *headers)
{
	const struct icmp_header *icmp = HEADER_AT(frame, headers->body_offset, struct icmp_header);
	bool ipv4 = headers->type == ETH_P_IP;
	uint8_t type = icmp ? icmp->type : 0;
	uint8_t code = icmp ? icmp->code : 0;

	if (!ipv4 &&
	    (type == ICMPV6_NEIGHBOUR_SOLICITATION || type == ICMPV6_NEIGHBOUR_ADVERTISEMENT))
		return sort_ndp(frame, port, headers, type == ICMPV6_NEIGHBOUR_SOLICITATION);
	if (ownership(port, headers->destination) == GATE_OURS)
		return type == (ipv4 ? ICMPV4_ECHO : ICMPV6_ECHO) ? drop_if_blocked(headers)
								  : XDP_REDIRECT;
	if (ipv4 ? type == ICMPV4_UNREACHABLE && code == ICMPV4_NEEDS_FRAGMENTING
		 : type == ICMPV6_TOO_BIG)
		return sort_too_big(frame, port, headers->destination);
	return XDP_PASS;
}

/* TCP that is for no service. */
INLINE int sort_other_tcp(uint32_t port, const struct headers *headers, uint16_t tcp_port)
{
	int owner = ownership(port, headers->destination);

	if (owner == GATE_OURS)
		return drop_if_blocked(headers);
	if (owner == GATE_HOSTS && tcp_port >= rules.first_source_port &&
	    tcp_port <= rules.last_source_port && is_friend(headers->source))
		return XDP_REDIRECT;
	return XDP_PASS;
}

INLINE int sort_tcp(struct xdp_md *frame, uint32_t port, const struct headers *headers)
{
	const volatile struct gate_port *own = port ? &rules.ports[1] : &rules.ports[0];
	const struct tcp_header *tcp = HEADER_AT(frame, headers->body_offset, struct tcp_header);
	uint16_t tcp_port = tcp ? bpf_ntohs(tcp->destination_port) : 0;
	bool is_syn = tcp && (tcp->flags & (TCP_FIN | TCP_SYN | TCP_RST | TCP_ACK)) == TCP_SYN;
	uint32_t found =
		find_listener(headers->destination.high, headers->destination.low, tcp_port);
	enum gate_listening listening = found & ~GATE_DRY_RUN;

	if (listening == GATE_NOT_LISTENING || (listening == GATE_LISTENING_NO_MORE && is_syn))
		return sort_other_tcp(port, headers, tcp_port);

	enum standing standing = standing_of(headers->source, headers->destination);
	if (standing == STANDING_BLOCKED && !(found & GATE_DRY_RUN))
		return counted(GATE_DROPPED, XDP_DROP);
	if (standing == STANDING_CLEAR && is_syn && own->answers_syns &&
	    listening == GATE_LISTENING && !headers->is_for_group)
		return answer_syn(frame, headers->link_bytes, headers->type == ETH_P_IP, own->mtu);
	return XDP_REDIRECT;
}

/* XDP_REDIRECT means: for the engine. */
INLINE int sort(struct xdp_md *frame, uint32_t port)
{
	struct headers headers = {0};

	if (!read_headers(frame, port ? &rules.ports[1] : &rules.ports[0], &headers))
		return XDP_PASS;
	if (headers.type == ETH_P_ARP)
		return sort_neighbourly(frame, port, headers.source, headers.destination);
	if (headers.protocol == IPPROTO_TCP)
		return sort_tcp(frame, port, &headers);
	if (headers.protocol == (headers.type == ETH_P_IP ? IPPROTO_ICMP : IPPROTO_ICMPV6))
		return sort_icmp(frame, port, &headers);
	return ownership(port, headers.destination) == GATE_OURS ? drop_if_blocked(&headers)
								 : XDP_PASS;
}

SEC("xdp")
int rushgate(struct xdp_md *frame)
{
	uint32_t port = frame->ingress_ifindex == rules.ports[1].interface_index;
	int action = sort(frame, port);

	if (action == XDP_PASS)
		return counted(GATE_PASSED, XDP_PASS);
	if (action != XDP_REDIRECT)
		return action;
	if (frame_length(frame) > rules.longest_frame)
		return counted(GATE_TOO_LONG, XDP_DROP);
	action = (int)bpf_redirect_map(&sockets, port * GATE_MAX_QUEUES + frame->rx_queue_index,
				       XDP_DROP);
	return action == XDP_REDIRECT ? XDP_REDIRECT : counted(GATE_MISSED, XDP_DROP);
}
