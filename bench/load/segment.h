/*
 * TCP over IPv4 over Ethernet, written from templates and checked whole. It shares nothing with
 * the gateway's, so that one mistake cannot pass at both ends.
 */
#pragma once

#include <arpa/inet.h>
#include <net/ethernet.h>

#include "request.h"

/* These match bench/servers.py and the lab. The generator is the router, and also the backend. */
#define SERVER_MAC 0x02, 0, 0, 0, 0, 0x01
#define ROUTER_MAC 0x02, 0, 0, 0, 0x01, 0x02
#define SERVER_ADDRESS 0xc6120001  /* 198.18.0.1 */
#define ROUTER_ADDRESS 0xc6120002  /* 198.18.0.2 */
#define BACKEND_ADDRESS 0xc612000a /* 198.18.0.10 */
#define SERVER_PORT 80
#define BACKEND_PORT 8080

#define SEGMENT_FIN 0x01
#define SEGMENT_SYN 0x02
#define SEGMENT_RST 0x04
#define SEGMENT_PSH 0x08
#define SEGMENT_ACK 0x10

/* What Linux offers: MSS 1460, SACK, timestamps and a window scale of 7. */
#define SEGMENT_SYN_OPTIONS \
	SPAN("\x02\x04\x05\xb4\x04\x02\x08\x0a\x00\x01\x02\x03\0\0\0\0\x01\x03\x03\x07")
/* And how it answers an offer without timestamps. */
#define SEGMENT_SYN_ACK_OPTIONS SPAN("\x02\x04\x05\xb4\x01\x01\x04\x02\x01\x03\x03\x07")

/* In network byte order. */
struct __attribute__((packed)) segment {
	uint8_t destination_mac[6];
	uint8_t source_mac[6];
	uint16_t ether_type;

	uint8_t version_and_length;
	uint8_t service;
	uint16_t ip_length;
	uint16_t identification;
	uint16_t fragment;
	uint8_t time_to_live;
	uint8_t protocol;
	uint16_t ip_checksum;
	uint32_t source;
	uint32_t destination;

	uint16_t source_port;
	uint16_t destination_port;
	uint32_t sequence;
	uint32_t acknowledgment;
	uint8_t header_words; /* in the high four bits */
	uint8_t flags;
	uint16_t window;
	uint16_t tcp_checksum;
	uint16_t urgent;
};

/* A segment that lacks only what a `segment_end` holds, with the sums of all the rest. */
struct segment_template {
	_Alignas(CACHE_LINE_BYTES) struct segment header;
	uint8_t tail[REQUEST_BYTES]; /* options or payload */
	uint32_t length;
	uint32_t sequence_span;
	uint64_t ip_sum;
	uint64_t tcp_sum;
};

/* Our end of a connection. Addresses and ports are in network byte order. */
struct segment_end {
	uint32_t address;
	uint32_t peer_address;
	uint16_t port;
	uint16_t peer_port;
	uint32_t sequence;       /* the next to send */
	uint32_t acknowledgment; /* the next to receive */
};

/* `tail` holds options if the segment is a SYN, and otherwise its payload. */
void segment_prepare(struct segment_template *template, uint8_t flags, struct span tail);

/* Whether a frame is a TCP segment with both checksums right. Gives its payload. */
bool segment_is_sound(const struct segment *segment, uint32_t length, struct span *payload);

static inline bool segment_is_for(const struct segment *segment, const struct segment_end *end)
{
	return segment->destination == end->address && segment->destination_port == end->port &&
	       segment->source == end->peer_address && segment->source_port == end->peer_port;
}

static inline uint32_t segment_sequence_span(uint8_t flags, struct span payload)
{
	return payload.length + !!(flags & SEGMENT_SYN) + !!(flags & SEGMENT_FIN);
}

/* The end that would acknowledge all of a segment, knowing nothing else. */
static inline struct segment_end segment_answerer(const struct segment *segment,
						  struct span payload)
{
	return (struct segment_end){
		.address = segment->destination,
		.peer_address = segment->source,
		.port = segment->destination_port,
		.peer_port = segment->source_port,
		.sequence = ntohl(segment->acknowledgment),
		.acknowledgment =
			ntohl(segment->sequence) + segment_sequence_span(segment->flags, payload),
	};
}

static inline uint16_t segment_fold(uint64_t sum)
{
	uint32_t half = (sum + (sum << 32 | sum >> 32)) >> 32;

	return (uint16_t) ~((half + (half << 16 | half >> 16)) >> 16);
}

/* Writes the segment, and moves the end's sequence number past it. */
static inline void segment_write(struct segment *segment, const struct segment_template *template,
				 struct segment_end *end)
{
	uint32_t sequence = htonl(end->sequence);
	uint32_t acknowledgment = htonl(end->acknowledgment);
	uint64_t addresses = (uint64_t)end->address + end->peer_address;

	/* Copies of a constant size need no call. */
	memcpy(segment, template, CACHE_LINE_BYTES);
	for (uint32_t done = CACHE_LINE_BYTES; done < template->length; done += CACHE_LINE_BYTES)
		memcpy((char *)segment + done, (const char *)template + done, CACHE_LINE_BYTES);
	segment->source = end->address;
	segment->destination = end->peer_address;
	segment->source_port = end->port;
	segment->destination_port = end->peer_port;
	segment->sequence = sequence;
	segment->acknowledgment = acknowledgment;
	segment->ip_checksum = segment_fold(template->ip_sum + addresses);
	segment->tcp_checksum = segment_fold(template->tcp_sum + addresses + end->port +
					     end->peer_port + sequence + acknowledgment);
	end->sequence += template->sequence_span;
}

/* Puts a six-digit number into a written segment's payload, where the template has zero bytes. */
static inline void segment_fill_in(struct segment *segment, size_t offset, uint32_t number)
{
	uint64_t digits = request_digits(number);

	memcpy((char *)(segment + 1) + offset, &digits, REQUEST_NUMBER_BYTES);
	segment->tcp_checksum =
		segment_fold((uint16_t)~segment->tcp_checksum + (digits << offset % 2 * 8));
}

/* Makes room for segment_fill_in. */
void segment_leave_blank(struct segment_template *template, size_t offset);
