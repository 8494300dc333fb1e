/*
 * Writes and reads Ethernet frames for the tests. It shares no code with the dataplane, so that
 * one mistake cannot be made on both sides.
 */
#pragma once

#include <stdio.h>

#include "net/frame.h"

enum {
	FIN = 0x01,
	SYN = 0x02,
	RST = 0x04,
	PSH = 0x08,
	ACK = 0x10,
	URG = 0x20,
	ECE = 0x40,
	CWR = 0x80,
};

enum {
	ARP_ASKS = 1,
	ARP_ANSWERS = 2,
	ICMP4_PONG = 0,
	ICMP4_UNREACHABLE = 3,
	ICMP4_PING = 8,
	ICMP6_TOO_BIG = 2,
	ICMP6_PING = 128,
	ICMP6_PONG = 129,
	ICMP6_SOLICITATION = 135,
	ICMP6_ADVERTISEMENT = 136,
};

#define PACKET_MAX_SACKS 4
#define PACKET_LINK_BYTES 14
#define PACKET_PADDED_BYTES 60

struct mac {
	uint8_t bytes[MAC_BYTES];
};

struct sequence_range {
	uint32_t start, end;
};

struct packet_tcp {
	uint16_t source_port, destination_port;
	uint32_t sequence, ack;
	uint8_t flags;
	uint16_t window;
	uint16_t mss; /* 0: no option */
	bool has_scale, sack_permitted;
	uint8_t scale;
	uint8_t sack_count;
	struct sequence_range sacks[PACKET_MAX_SACKS];
	struct span raw_options; /* written after the others; when read, all of them */
	bool has_other_options;
};

struct packet_icmp {
	uint8_t type, code;
	uint32_t word; /* the four bytes after the checksum */
};

struct packet_arp {
	uint16_t operation;
	struct mac sender, target;
};

enum packet_kind {
	PACKET_TCP,
	PACKET_ICMP,
	PACKET_ARP,
};

struct packet {
	enum packet_kind kind;
	uint8_t port; /* of the box */
	uint16_t vlan;
	struct mac source_mac, destination_mac;
	struct address source, destination; /* for ARP, the sender's and the target's */
	uint8_t hop_limit;                  /* 0 is written as 255 */
	bool may_fragment;
	struct packet_tcp tcp;
	struct packet_icmp icmp;
	struct packet_arp arp;
	struct span payload;
};

/* Pads to the Ethernet minimum with bytes that are not zero. `out` has FRAME_ROOM_BYTES. */
size_t packet_write(const struct packet *packet, uint8_t *out);

/* NULL, or what is wrong with the frame. The packet's spans point into it. */
const char *packet_read(const uint8_t *frame, size_t length, struct packet *packet);

/* Puts right whatever checksums can be found in a frame that was tampered with. */
void packet_mend_checksums(uint8_t *frame, size_t length);

/* Does what a port's checksum offload would. NULL, or how the frame breaks that contract. */
const char *packet_finish_offload(const struct frame *frame);

/* The folded sum of big-endian words (RFC 1071), not yet inverted. */
uint16_t packet_sum(const uint8_t *bytes, size_t length, uint32_t initial);

void packet_print(FILE *out, const struct packet *packet);

static inline bool mac_equal(struct mac a, struct mac b)
{
	return memcmp(a.bytes, b.bytes, MAC_BYTES) == 0;
}

/* How much sequence space a segment takes. */
static inline uint32_t packet_sequence_length(const struct packet *packet)
{
	return packet->payload.length + !!(packet->tcp.flags & SYN) + !!(packet->tcp.flags & FIN);
}
