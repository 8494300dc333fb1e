/* Headers as they lie on the wire. Fields are in network byte order and may be unaligned. */
#pragma once

#include <netinet/in.h>

#include "net/frame.h"

#define ON_WIRE __attribute__((packed, may_alias))

enum ether_type {
	ETHER_IPV4 = 0x0800,
	ETHER_ARP = 0x0806,
	ETHER_VLAN = 0x8100,
	ETHER_IPV6 = 0x86dd,
};

struct ON_WIRE ethernet_header {
	uint8_t destination[MAC_BYTES];
	uint8_t source[MAC_BYTES];
	uint16_t type;
};

#define VLAN_ID_MASK 0x0fff

struct ON_WIRE vlan_tag {
	uint16_t priority_and_id;
	uint16_t type;
};

#define IPV4_DONT_FRAGMENT 0x4000
#define IPV4_FRAGMENT_MASK 0x3fff /* "more fragments" and the offset */

struct ON_WIRE ipv4_header {
	uint8_t version_and_words;
	uint8_t service;
	uint16_t total_length;
	uint16_t identification;
	uint16_t fragment;
	uint8_t time_to_live;
	uint8_t protocol;
	uint16_t checksum;
	uint32_t source;
	uint32_t destination;
};

struct ON_WIRE ipv6_header {
	uint32_t version_and_label;
	uint16_t payload_length;
	uint8_t next_header;
	uint8_t hop_limit;
	uint8_t source[16];
	uint8_t destination[16];
};

enum segment_flag {
	SEGMENT_FIN = 0x01,
	SEGMENT_SYN = 0x02,
	SEGMENT_RST = 0x04,
	SEGMENT_PSH = 0x08,
	SEGMENT_ACK = 0x10,
};

struct ON_WIRE tcp_header {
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

/* The same for ICMP and ICMPv6. */
struct ON_WIRE icmp_header {
	uint8_t type;
	uint8_t code;
	uint16_t checksum;
	uint32_t detail;
};

static inline uint16_t load16(const void *bytes)
{
	uint16_t value;

	memcpy(&value, bytes, sizeof(value));
	return value;
}

static inline uint32_t load32(const void *bytes)
{
	uint32_t value;

	memcpy(&value, bytes, sizeof(value));
	return value;
}

static inline uint8_t *store32(uint8_t *out, uint32_t value)
{
	memcpy(out, &value, sizeof(value));
	return out + sizeof(value);
}

static inline bool mac_is_group(const uint8_t mac[MAC_BYTES])
{
	return mac[0] & 1;
}
