/* TCP over IPv4 over Ethernet, written from templates and checked whole. Shares nothing with the
 * gateway's. */
#pragma once

#include <arpa/inet.h>

#include "common/span.h"

#define SEGMENT_FIN 0x01
#define SEGMENT_SYN 0x02
#define SEGMENT_RST 0x04
#define SEGMENT_PSH 0x08
#define SEGMENT_ACK 0x10

#define SEGMENT_MAX_TAIL_BYTES 400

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

/* A segment to the server that lacks only the client's part, with the sums of all the rest. */
struct segment_template {
	struct segment header;
	uint8_t tail[SEGMENT_MAX_TAIL_BYTES]; /* options or payload */
	uint32_t length;
	uint64_t ip_sum;
	uint64_t tcp_sum;
};

/* The client's part. The address and the port are in network byte order. */
struct segment_client {
	uint32_t address;
	uint16_t port;
	uint32_t sequence;
	uint32_t acknowledgment;
};

/* `tail` holds options if the segment is a SYN, and otherwise its payload. */
void segment_prepare(struct segment_template *template, uint8_t flags, struct span tail);

/* Whether a frame is an intact segment from the server. Gives its payload. */
bool segment_verify(const struct segment *segment, uint32_t length, struct span *payload);

static inline uint16_t segment_fold(uint64_t sum)
{
	sum = (sum >> 32) + (uint32_t)sum;
	sum = (sum >> 16) + (uint16_t)sum;
	sum = (sum >> 16) + (uint16_t)sum;
	return (uint16_t) ~(sum + (sum >> 16));
}

static inline void segment_write(struct segment *segment, const struct segment_template *template,
				 const struct segment_client *client)
{
	uint32_t sequence = htonl(client->sequence);
	uint32_t acknowledgment = htonl(client->acknowledgment);

	memcpy(segment, template, template->length);
	segment->source = client->address;
	segment->source_port = client->port;
	segment->sequence = sequence;
	segment->acknowledgment = acknowledgment;
	segment->ip_checksum = segment_fold(template->ip_sum + client->address);
	segment->tcp_checksum = segment_fold(template->tcp_sum + client->address + client->port +
					     sequence + acknowledgment);
}
