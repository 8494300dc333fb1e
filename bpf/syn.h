/*
 * Answers a plain SYN with the very bytes that door_answer_syn would send. A SYN with anything odd
 * about it is left as it came, for the engine to answer or to count.
 */
#pragma once

#include "bpf/headers.h"
#include "common/siphash.h"
#include "dataplane/door/cookie_format.h"

#define HOP_LIMIT 64
#define LEAST_MSS 536
#define MOST_WINDOW_SHIFT 14
#define MOST_OPTION_BYTES 40

enum tcp_flag {
	TCP_FIN = 0x01,
	TCP_SYN = 0x02,
	TCP_RST = 0x04,
	TCP_ACK = 0x10,
};

enum option_kind {
	OPTION_END,
	OPTION_NOTHING,
	OPTION_MSS,
	OPTION_WINDOW_SCALE,
	OPTION_SACK_PERMITTED,
};

struct tcp_header {
	uint16_t source_port;
	uint16_t destination_port;
	uint32_t sequence;
	uint32_t acknowledgement;
	uint8_t words; /* in the upper four bits */
	uint8_t flags;
	uint16_t window;
	uint16_t checksum;
	uint16_t urgent;
};

/* What a SYN's options say, small enough to be a function's result. */
union offer {
	struct {
		uint16_t mss;
		uint8_t scale;
		uint8_t permits_sack;
	};
	int packed;
};

struct syn_ack {
	struct tcp_header tcp;
	uint32_t options[3];
};

int read_offer(struct xdp_md *frame, uint32_t offset, uint32_t end);
int sum_words(struct xdp_md *frame, uint32_t offset, uint32_t count);
int answer_syn(struct xdp_md *frame, uint32_t link_bytes, uint32_t is_ipv4, uint32_t mtu);

INLINE uint16_t fold(uint64_t sum)
{
	uint32_t half = (sum + (sum << 32 | sum >> 32)) >> 32;

	return (half + (half << 16 | half >> 16)) >> 16;
}

/* The folded Internet checksum of up to a TCP header's 15 words, or -1 if the frame ends first. */
VERIFIED_ALONE int sum_words(struct xdp_md *frame, uint32_t offset, uint32_t count)
{
	uint64_t sum = 0;

	for (uint32_t i = 0; i < 15 && i < count; i++) {
		const uint32_t *word = HEADER_AT(frame, offset + 4 * i, uint32_t);

		if (!word)
			return -1;
		sum += *word;
	}
	return fold(sum);
}

/* Returns the option's length, or 0 where the list ends or breaks. */
INLINE uint32_t read_option(const struct xdp_md *frame, uint32_t offset, uint32_t room,
			    volatile union offer *offer)
{
	const uint8_t *option = bytes_at(frame, offset, 1);

	if (!option || option[0] <= OPTION_NOTHING)
		return option && option[0] == OPTION_NOTHING;
	option = bytes_at(frame, offset, 2);
	if (!option || option[1] < 2 || option[1] > room)
		return 0;

	uint8_t kind = option[0], length = option[1];
	if (kind == OPTION_MSS && length == 4 && (option = bytes_at(frame, offset, 4)))
		offer->mss = option[2] << 8 | option[3];
	else if (kind == OPTION_WINDOW_SCALE && length == 3 &&
		 (option = bytes_at(frame, offset, 3)))
		offer->scale = option[2] < MOST_WINDOW_SHIFT ? option[2] : MOST_WINDOW_SHIFT;
	else if (kind == OPTION_SACK_PERMITTED && length == 2)
		offer->permits_sack = true;
	return length;
}

/* The twin of segment_read_options. */
VERIFIED_ALONE int read_offer(struct xdp_md *frame, uint32_t offset, uint32_t end)
{
	volatile union offer offer = {.mss = LEAST_MSS, .scale = COOKIE_NO_SCALE};

	for (int i = 0; i < MOST_OPTION_BYTES && offset < end; i++) {
		uint32_t length = read_option(frame, offset, end - offset, &offer);

		if (length == 0)
			break;
		offset += length;
	}
	return offer.packed;
}

/* Everything about a SYN that its answer depends on. */
struct syn {
	uint64_t addresses[4]; /* source, then destination, as they lie in the frame */
	uint64_t address_sum;
	struct tcp_header tcp;
	union offer offer;
	uint32_t link_bytes;
	uint32_t tcp_offset;
	uint32_t tcp_bytes;
	bool is_ipv4;
};

INLINE bool read_syn_ipv4(struct xdp_md *frame, struct syn *syn)
{
	const struct iphdr *ip = HEADER_AT(frame, syn->link_bytes, struct iphdr);

	if (!ip || ip->version != 4 || ip->ihl != 5)
		return false;

	uint8_t network = bpf_ntohl(ip->saddr) >> 24;
	syn->addresses[0] = (uint64_t)ip->saddr << 32 | ip->daddr;
	syn->address_sum = (uint64_t)ip->saddr + ip->daddr;
	syn->tcp_offset = syn->link_bytes + sizeof(*ip);
	syn->tcp_bytes = bpf_ntohs(ip->tot_len) - sizeof(*ip);
	return network != 0 && network != 127 && network < 224 && ip->saddr != ip->daddr &&
	       sum_words(frame, syn->link_bytes, 5) == 0xffff;
}

INLINE bool read_syn_ipv6(struct xdp_md *frame, struct syn *syn)
{
	const struct ipv6hdr *ip = HEADER_AT(frame, syn->link_bytes, struct ipv6hdr);
	uint64_t *halves = syn->addresses;

	if (!ip || ip->version != 6 || ip->nexthdr != IPPROTO_TCP)
		return false;
	for (int i = 0; i < 4; i++) {
		halves[i] = ((const uint64_t *)&ip->saddr)[i];
		syn->address_sum += (halves[i] >> 32) + (uint32_t)halves[i];
	}
	syn->tcp_offset = syn->link_bytes + sizeof(*ip);
	syn->tcp_bytes = bpf_ntohs(ip->payload_len);
	return ip->saddr.in6_u.u6_addr8[0] != 0xff && halves[0] != 0 &&
	       (halves[0] != halves[2] || halves[1] != halves[3]);
}

INLINE uint64_t pseudo_header_sum(const struct syn *syn, uint16_t tcp_bytes)
{
	return syn->address_sum + bpf_htons(IPPROTO_TCP) + bpf_htons(tcp_bytes);
}

INLINE bool read_syn(struct xdp_md *frame, struct syn *syn)
{
	const struct ethhdr *ethernet = HEADER_AT(frame, 0, struct ethhdr);

	if (!ethernet || ethernet->h_source[0] & 1 ||
	    !(syn->is_ipv4 ? read_syn_ipv4(frame, syn) : read_syn_ipv6(frame, syn)))
		return false;

	const struct tcp_header *tcp = HEADER_AT(frame, syn->tcp_offset, struct tcp_header);
	if (!tcp || tcp->source_port == 0 || syn->tcp_bytes < sizeof(*tcp) ||
	    syn->tcp_bytes != (tcp->words >> 4) * 4u)
		return false;
	syn->tcp = *tcp;

	int sum = sum_words(frame, syn->tcp_offset, syn->tcp_bytes / 4);
	if (sum < 0 || fold(pseudo_header_sum(syn, syn->tcp_bytes) + sum) != 0xffff)
		return false;
	syn->offer.packed =
		read_offer(frame, syn->tcp_offset + sizeof(*tcp), syn->tcp_offset + syn->tcp_bytes);
	return syn->offer.mss >= LEAST_MSS;
}

/* The twin of flow_hash with a SipHash key. */
INLINE uint32_t authenticate(const struct syn *syn, uint32_t salt)
{
	struct sip sip = sip_begin(rules.cookie_key[0], rules.cookie_key[1]);
	uint64_t rest = (uint64_t)salt << 32 | (uint32_t)bpf_ntohs(syn->tcp.source_port) << 16 |
			bpf_ntohs(syn->tcp.destination_port);

	if (syn->is_ipv4) {
		sip_absorb(&sip, syn->addresses[0]);
		sip_absorb(&sip, rest);
	} else {
		sip_absorb(&sip, rest);
#pragma unroll
		for (int i = 0; i < 4; i++)
			sip_absorb(&sip, syn->addresses[i]);
	}
	return sip_finish(&sip, 0, syn->is_ipv4 ? 16 : 40);
}

INLINE uint32_t make_cookie(const struct syn *syn)
{
	uint64_t now_ns = bpf_ktime_get_ns();
	uint64_t lagging_ns = now_ns > rules.cookie_lag_ns ? now_ns - rules.cookie_lag_ns : 0;
	uint32_t epoch = lagging_ns / rules.cookie_epoch_ns;
	uint32_t clear = cookie_clear_bits(epoch, syn->is_ipv4, syn->offer.mss,
					   syn->offer.permits_sack, syn->offer.scale);

	return cookie_seal(authenticate(syn, cookie_salt(epoch, clear)),
			   bpf_ntohl(syn->tcp.sequence), clear);
}

INLINE uint32_t option_word(uint8_t a, uint8_t b, uint16_t rest)
{
	return bpf_htonl((uint32_t)a << 24 | b << 16 | rest);
}

/* Returns its length. */
INLINE uint32_t compose_syn_ack(const struct syn *syn, uint32_t mtu, struct syn_ack *reply)
{
	uint16_t mss = mtu - (syn->tcp_offset - syn->link_bytes) - sizeof(reply->tcp);
	uint32_t sack = option_word(OPTION_NOTHING, OPTION_NOTHING, OPTION_SACK_PERMITTED << 8 | 2);
	uint32_t scale =
		option_word(OPTION_NOTHING, OPTION_WINDOW_SCALE, 3 << 8 | rules.window_shift);

	if (syn->offer.scale == COOKIE_NO_SCALE)
		scale = 0;
	uint32_t words = 6 + !!syn->offer.permits_sack + !!scale;
	*reply = (struct syn_ack){
		.tcp.source_port = syn->tcp.destination_port,
		.tcp.destination_port = syn->tcp.source_port,
		.tcp.sequence = bpf_htonl(make_cookie(syn)),
		.tcp.acknowledgement = bpf_htonl(bpf_ntohl(syn->tcp.sequence) + 1),
		.tcp.words = words << 4,
		.tcp.flags = TCP_SYN | TCP_ACK,
		.tcp.window = bpf_htons(rules.window),
		.options = {option_word(OPTION_MSS, 4, mss), syn->offer.permits_sack ? sack : scale,
			    syn->offer.permits_sack ? scale : 0},
	};

	uint64_t sum = pseudo_header_sum(syn, words * 4);
	for (uint32_t i = 0; i < sizeof(*reply) / 4; i++)
		sum += ((const uint32_t *)reply)[i];
	reply->tcp.checksum = ~fold(sum);
	return words * 4;
}

INLINE bool turn_link_around(const struct xdp_md *frame, const struct syn *syn)
{
	struct ethhdr *ethernet = bytes_at(frame, 0, ETH_HLEN + sizeof(struct vlan_tag));

	if (!ethernet)
		return false;

	uint16_t *macs = (void *)ethernet;
	for (int i = 0; i < 3; i++) {
		uint16_t ours = macs[i];

		macs[i] = macs[i + 3];
		macs[i + 3] = ours;
	}
	if (syn->link_bytes > ETH_HLEN)
		((struct vlan_tag *)(ethernet + 1))->priority_and_id &= bpf_htons(VLAN_ID_MASK);
	return true;
}

INLINE bool write_ipv4(const struct xdp_md *frame, const struct syn *syn, uint32_t tcp_bytes)
{
	struct iphdr *ip = HEADER_AT(frame, syn->link_bytes, struct iphdr);

	if (!ip)
		return false;
	ip->tos = 0;
	ip->tot_len = bpf_htons(sizeof(*ip) + tcp_bytes);
	ip->id = 0;
	ip->frag_off = bpf_htons(IPV4_DONT_FRAGMENT);
	ip->ttl = HOP_LIMIT;
	ip->saddr = (uint32_t)syn->addresses[0];
	ip->daddr = syn->addresses[0] >> 32;
	ip->check = ~fold(syn->address_sum + bpf_htons(0x4500) + ip->tot_len + ip->frag_off +
			  bpf_htons(HOP_LIMIT << 8 | IPPROTO_TCP));
	return true;
}

INLINE bool write_ipv6(const struct xdp_md *frame, const struct syn *syn, uint32_t tcp_bytes)
{
	struct ipv6hdr *ip = HEADER_AT(frame, syn->link_bytes, struct ipv6hdr);

	if (!ip)
		return false;
	*(uint32_t *)ip = bpf_htonl(6u << 28);
	ip->payload_len = bpf_htons(tcp_bytes);
	ip->hop_limit = HOP_LIMIT;
	for (int i = 0; i < 4; i++)
		((uint64_t *)&ip->saddr)[i] = syn->addresses[i ^ 2];
	return true;
}

INLINE bool write_tcp(const struct xdp_md *frame, const struct syn *syn,
		      const struct syn_ack *reply)
{
	struct tcp_header *tcp = HEADER_AT(frame, syn->tcp_offset, struct tcp_header);

	if (!tcp)
		return false;
	*tcp = reply->tcp;
	/* The frame ends with the last option. */
#pragma unroll
	for (int i = 0; i < 3; i++) {
		uint32_t *word = HEADER_AT(frame, syn->tcp_offset + sizeof(*tcp) + 4 * i, uint32_t);

		if (word)
			*word = reply->options[i];
	}
	return true;
}

/* XDP_TX with the answer in the frame, or XDP_REDIRECT with the SYN still there. */
VERIFIED_ALONE int answer_syn(struct xdp_md *frame, uint32_t link_bytes, uint32_t is_ipv4,
			      uint32_t mtu)
{
	struct syn syn = {.link_bytes = link_bytes, .is_ipv4 = is_ipv4};
	struct syn_ack reply;

	if (!read_syn(frame, &syn))
		return XDP_REDIRECT;

	uint32_t tcp_bytes = compose_syn_ack(&syn, mtu, &reply);
	int growth = (int)(syn.tcp_offset + tcp_bytes - frame_length(frame));
	if (growth != 0 && bpf_xdp_adjust_tail(frame, growth) != 0)
		return XDP_REDIRECT;

	bool written = turn_link_around(frame, &syn) &&
		       (syn.is_ipv4 ? write_ipv4(frame, &syn, tcp_bytes)
				    : write_ipv6(frame, &syn, tcp_bytes)) &&
		       write_tcp(frame, &syn, &reply);
	return written ? counted(GATE_SYNS_ANSWERED, XDP_TX) : XDP_ABORTED;
}
