/*
 * The short way in and out for a plain segment: TCP in IPv4 without IP options, sent to our own
 * MAC. That is nearly all traffic. Every field then has a fixed place, so one comparison makes the
 * checks of packet_parse, and a reply only turns the headers around.
 *
 * Whatever is not plain, or is wrong in any way, is left to packet.c and segment.c. A test holds
 * the two ways equal.
 */
#pragma once

#include <immintrin.h>

#include "net/segment.h"

struct ON_WIRE plain_headers {
	struct ipv4_header ip;
	struct tcp_header tcp;
};

static inline __m128i plain_load(const void *bytes)
{
	return _mm_loadu_si128(bytes);
}

/* The link's header, and the IP header from the link's last two bytes on, as they must be. */
static inline bool plain_fits(const struct frame *frame, const struct interface *interface,
			      const struct plain_headers *headers)
{
	const __m128i ip = _mm_setr_epi8(ETHER_IPV4 >> 8, 0, 0x45, 0, 0, 0, 0, 0, 0, 0, 0,
					 IPPROTO_TCP, 0, 0, 0, 0);
	const __m128i ip_mask = _mm_setr_epi8(-1, -1, -1, 0, 0, 0, 0, 0, IPV4_FRAGMENT_MASK >> 8,
					      -1, 0, -1, 0, 0, 0, 0);
	__m128i faults = ((plain_load(frame->data) ^ plain_load(interface->inbound_link)) &
			  plain_load(interface->inbound_link_mask)) |
			 ((plain_load((const uint8_t *)headers - 2) ^ ip) & ip_mask);

	return _mm_testz_si128(faults, faults);
}

static inline uint64_t plain_sum_20_bytes(const void *header)
{
	const uint8_t *bytes = header;

	return (uint64_t)load32(bytes) + load32(bytes + 4) + load32(bytes + 8) +
	       load32(bytes + 12) + load32(bytes + 16);
}

static inline void plain_read_numbers(const struct plain_headers *headers, struct flow *flow,
				      struct segment *segment)
{
	const __m128i mapped = _mm_setr_epi32(0, 0, (int)htonl(0xffff), 0);
	const __m128i byte_order =
		_mm_setr_epi8(7, 6, 5, 4, 11, 10, 9, 8, 15, 14, -1, -1, -1, -1, -1, -1);
	__m128i addresses = plain_load(&headers->ip.source);

	_Static_assert(offsetof(struct segment, window) == 8 && sizeof(*segment) == sizeof(__m128i),
		       "as byte_order lays it out");
	_mm_storeu_si128((void *)&flow->remote, _mm_slli_si128(addresses, 12) | mapped);
	_mm_storeu_si128((void *)&flow->local,
			 _mm_slli_si128(_mm_srli_epi64(addresses, 32), 12) | mapped);
	flow->remote_port = ntohs(headers->tcp.source_port);
	flow->local_port = ntohs(headers->tcp.destination_port);
	_mm_storeu_si128((void *)segment, _mm_shuffle_epi8(plain_load(&headers->tcp), byte_order));
}

/* True if the frame is a plain segment. It is then read as by packet_parse and segment_parse. */
static inline bool plain_parse(struct packet *packet, struct segment *segment, struct frame *frame,
			       const struct interface *interface)
{
	struct plain_headers *headers = (void *)(frame->data + interface->link_bytes);

	if (UNLIKELY(frame->length < interface->link_bytes + sizeof(*headers) ||
		     !plain_fits(frame, interface, headers)))
		return false;

	unsigned total_bytes = ntohs(headers->ip.total_length);
	unsigned option_bytes = (headers->tcp.words >> 4) * 4 - sizeof(headers->tcp);
	int payload_bytes = (int)(total_bytes - sizeof(*headers) - option_bytes);
	uint8_t flags = headers->tcp.flags & SEGMENT_HEEDED_FLAGS;

	if (UNLIKELY(((int)option_bytes | payload_bytes) < 0 ||
		     total_bytes + interface->link_bytes > frame->length ||
		     !segment_flags_make_sense(flags, headers->tcp.source_port) ||
		     !checksum_is_right(plain_sum_20_bytes(&headers->ip))))
		return false;

	plain_read_numbers(headers, &packet->flow, segment);
	segment->payload_length = (uint16_t)payload_bytes;
	segment->option_length = (uint8_t)option_bytes;
	segment->flags = flags;
	memcpy(packet->reply_mac, frame->data + MAC_BYTES, MAC_BYTES);
	packet->frame = frame;
	packet->interface = interface;
	packet->body = (uint8_t *)&headers->tcp;
	packet->body_length = (uint16_t)(total_bytes - sizeof(headers->ip));
	packet->kind = PACKET_TCP;
	packet->is_ipv4 = true;
	packet->is_for_group = false;
	packet->is_plain = true;
	return true;
}

/* The pseudo-header's sum. */
static inline uint64_t plain_pseudo_sum(const struct plain_headers *headers, uint16_t body_length)
{
	return (uint64_t)headers->ip.source + headers->ip.destination +
	       htonl((uint32_t)IPPROTO_TCP << 16 | body_length);
}

static inline struct plain_headers *plain_headers_of(const struct packet *packet)
{
	return CONTAINER_OF(packet->body, struct plain_headers, tcp);
}

static inline bool plain_checksum_is_right(const struct packet *packet)
{
	const struct plain_headers *headers = plain_headers_of(packet);
	size_t rest = packet->body_length - sizeof(headers->tcp);

	/* Most SYNs have 20 bytes of options. */
	return checksum_is_right(
		plain_pseudo_sum(headers, packet->body_length) + plain_sum_20_bytes(&headers->tcp) +
		(rest == 20 ? plain_sum_20_bytes(headers + 1) : checksum_sum(headers + 1, rest)));
}

/* As segment_reply_summed. With the content summed, an offload would have nothing left to save. */
static inline void plain_reply(const struct packet *packet, const struct segment *reply,
			       uint64_t content_sum)
{
	struct plain_headers *headers = plain_headers_of(packet);
	struct frame *frame = packet->frame;
	uint8_t *link = frame->data;
	uint16_t header_bytes = sizeof(headers->tcp) + reply->option_length;
	uint16_t body_length = header_bytes + reply->payload_length;
	uint32_t client = headers->ip.source, server = headers->ip.destination;
	uint32_t ports = load32(&headers->tcp);
	/* Whole words, summed before they are stored: reading them back would stall. */
	uint32_t ip_length = htonl(0x45u << 24 | (body_length + sizeof(headers->ip)));
	uint32_t ip_fragment = htonl(IPV4_DONT_FRAGMENT);
	uint32_t ip_protocol = htonl(PACKET_HOP_LIMIT << 24 | IPPROTO_TCP << 16);
	uint32_t sequence = htonl(reply->sequence), acknowledgement = htonl(reply->acknowledgement);
	uint32_t control = htonl((uint32_t)header_bytes << 26 | reply->flags << 16 | reply->window);
	uint32_t ip_checksum =
		checksum_finish((uint64_t)client + server + ip_length + ip_fragment + ip_protocol);
	uint32_t tcp_checksum = checksum_finish(plain_pseudo_sum(headers, body_length) + ports +
						sequence + acknowledgement + control + content_sum);

	memcpy(link, packet->reply_mac, MAC_BYTES);
	memcpy(link + MAC_BYTES, packet->interface->outbound_link,
	       sizeof(packet->interface->outbound_link));

	uint8_t *out = store32(store32((uint8_t *)headers, ip_length), ip_fragment);
	out = store32(store32(store32(out, ip_protocol | ip_checksum << 16), server), client);
	out = store32(store32(store32(out, ports << 16 | ports >> 16), sequence), acknowledgement);
	store32(store32(out, control), tcp_checksum);

	frame->length = (uint16_t)(packet->body + body_length - link);
	frame->fate = FRAME_REPLY;
	frame->offload_link_bytes = frame->offload_ip_bytes = 0;
}
