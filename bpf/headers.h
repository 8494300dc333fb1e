/* Reads as much of a frame as it takes to tell whose it is. The engine checks the rest. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "bpf/maps.h"

#define VLAN_ID_MASK 0x0fff
#define IPV4_DONT_FRAGMENT 0x4000
#define IPV4_FRAGMENT_MASK 0x3fff
#define MOST_EXTENSION_HEADERS 4
#define MOST_HEADER_BYTES 2047 /* also a mask */

struct vlan_tag {
	uint16_t priority_and_id;
	uint16_t type;
};

struct __attribute__((packed)) arp_message {
	uint8_t formats_and_operation[8];
	uint8_t sender_mac[ETH_ALEN];
	uint32_t sender;
	uint8_t target_mac[ETH_ALEN];
	uint32_t target;
};

struct headers {
	struct gate_address source;
	struct gate_address destination;
	uint32_t link_bytes;
	uint32_t body_offset; /* of what follows the IP header and its extensions */
	uint16_t type;        /* in host byte order */
	uint8_t protocol;     /* IPPROTO_FRAGMENT for a fragment of either family */
	bool is_for_group;
};

/* Read anew each time: the verifier accepts only the plainest loads of these two. */
INLINE uint8_t *frame_start(const volatile struct xdp_md *frame)
{
	return (uint8_t *)(long)frame->data;
}

INLINE uint8_t *frame_end(const volatile struct xdp_md *frame)
{
	return (uint8_t *)(long)frame->data_end;
}

INLINE uint32_t frame_length(const struct xdp_md *frame)
{
	uint64_t length = frame_end(frame) - frame_start(frame);

	barrier_var(length);
	return length;
}

/* NULL unless the frame holds that many bytes there. */
INLINE void *bytes_at(const struct xdp_md *frame, uint64_t offset, uint32_t length)
{
	if (offset > MOST_HEADER_BYTES)
		return 0;

	/*
	 * Bounded again in the same breath as it is added. The compiler may check one copy of the
	 * offset and add another, which the verifier of Linux 6.1 does not know to be the same.
	 */
	uint8_t *start = frame_start(frame);
	asm volatile("%1 &= %2; %0 += %1" : "+r"(start), "+r"(offset) : "i"(MOST_HEADER_BYTES));
	return start + length <= frame_end(frame) ? start : 0;
}

#define HEADER_AT(frame, offset, type) ((type *)bytes_at(frame, offset, sizeof(type)))

INLINE struct gate_address address_from_ipv4(uint32_t network_order)
{
	return (struct gate_address){0, UINT64_C(0xffff) << 32 | bpf_ntohl(network_order)};
}

INLINE struct gate_address address_from_ipv6(const void *bytes)
{
	const uint64_t *halves = bytes;

	return (struct gate_address){bpf_be64_to_cpu(halves[0]), bpf_be64_to_cpu(halves[1])};
}

/* False for a frame of another VLAN, or for another station. */
INLINE bool read_link(const struct xdp_md *frame, const volatile struct gate_port *port,
		      struct headers *headers)
{
	const struct ethhdr *ethernet = bytes_at(frame, 0, ETH_HLEN + sizeof(struct vlan_tag));
	uint16_t vlan = 0;
	uint8_t difference = 0;

	if (!ethernet)
		return false;
	headers->link_bytes = ETH_HLEN;
	headers->type = bpf_ntohs(ethernet->h_proto);
	if (headers->type == ETH_P_8021Q) {
		const struct vlan_tag *tag = (const void *)(ethernet + 1);

		vlan = bpf_ntohs(tag->priority_and_id) & VLAN_ID_MASK;
		headers->type = bpf_ntohs(tag->type);
		headers->link_bytes += sizeof(*tag);
	}
	for (int i = 0; i < ETH_ALEN; i++)
		difference |= ethernet->h_dest[i] ^ port->mac[i];
	headers->is_for_group = ethernet->h_dest[0] & 1;
	return vlan == port->vlan && (headers->is_for_group || difference == 0);
}

INLINE bool read_arp(const struct xdp_md *frame, struct headers *headers)
{
	const struct arp_message *arp = HEADER_AT(frame, headers->link_bytes, struct arp_message);

	if (!arp)
		return false;
	headers->source = address_from_ipv4(arp->sender);
	headers->destination = address_from_ipv4(arp->target);
	return true;
}

INLINE bool read_ipv4(const struct xdp_md *frame, struct headers *headers)
{
	const struct iphdr *ip = HEADER_AT(frame, headers->link_bytes, struct iphdr);

	if (!ip)
		return false;
	headers->source = address_from_ipv4(ip->saddr);
	headers->destination = address_from_ipv4(ip->daddr);
	headers->body_offset = headers->link_bytes + ip->ihl * 4;
	headers->protocol =
		ip->frag_off & bpf_htons(IPV4_FRAGMENT_MASK) ? IPPROTO_FRAGMENT : ip->protocol;
	return true;
}

INLINE bool read_ipv6(const struct xdp_md *frame, struct headers *headers)
{
	const struct ipv6hdr *ip = HEADER_AT(frame, headers->link_bytes, struct ipv6hdr);

	if (!ip)
		return false;
	headers->source = address_from_ipv6(&ip->saddr);
	headers->destination = address_from_ipv6(&ip->daddr);
	headers->body_offset = headers->link_bytes + sizeof(*ip);
	headers->protocol = ip->nexthdr;
	for (int i = 0; i < MOST_EXTENSION_HEADERS; i++) {
		if (headers->protocol != IPPROTO_HOPOPTS && headers->protocol != IPPROTO_DSTOPTS)
			break;

		const struct ipv6_opt_hdr *extension =
			HEADER_AT(frame, headers->body_offset, struct ipv6_opt_hdr);
		if (!extension)
			break;
		headers->protocol = extension->nexthdr;
		headers->body_offset += 8 + extension->hdrlen * 8;
	}
	/* A mapped address would pass for the IPv4 host it names. */
	return !gate_is_ipv4(headers->source) && !gate_is_ipv4(headers->destination);
}

INLINE bool read_headers(const struct xdp_md *frame, const volatile struct gate_port *port,
			 struct headers *headers)
{
	if (!read_link(frame, port, headers))
		return false;
	if (headers->type == ETH_P_IP)
		return read_ipv4(frame, headers);
	if (headers->type == ETH_P_IPV6)
		return read_ipv6(frame, headers);
	return headers->type == ETH_P_ARP && read_arp(frame, headers);
}
