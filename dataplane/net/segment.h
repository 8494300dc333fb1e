/* TCP segments on the wire (RFC 9293 section 3.1), for the door and for connections alike. */
#pragma once

#include "common/hash.h"
#include "net/packet.h"

#define SEGMENT_DEFAULT_MSS 536
#define SEGMENT_MAX_SACK_BLOCKS 4

/* Our own window scale, offered to every peer that offers one: windows of up to 1 MB. */
#define SEGMENT_WINDOW_SHIFT 4

/* What is common to a segment received and one to send. Numbers are in host byte order. */
struct segment {
	uint32_t sequence;
	uint32_t acknowledgement;
	uint16_t window;
	uint16_t payload_length;
	uint8_t option_length;
	uint8_t flags;
};

/* What a SYN says about its sender. */
struct syn_options {
	uint16_t mss;
	uint8_t window_shift;
	bool scales_window;
	bool permits_sack;
};

struct sequence_range {
	uint32_t start;
	uint32_t end;
};

struct segment_options {
	unsigned sack_count;
	struct sequence_range sacks[SEGMENT_MAX_SACK_BLOCKS];
};

/* Sequence numbers wrap, so they compare by distance. */
static inline bool sequence_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static inline bool sequence_within(uint32_t sequence, uint32_t first, uint32_t last)
{
	return sequence - first <= last - first;
}

static inline uint32_t sequence_max(uint32_t a, uint32_t b)
{
	return sequence_before(a, b) ? b : a;
}

static inline uint32_t sequence_min(uint32_t a, uint32_t b)
{
	return sequence_before(a, b) ? a : b;
}

#define SEGMENT_HEEDED_FLAGS (SEGMENT_FIN | SEGMENT_SYN | SEGMENT_RST | SEGMENT_ACK)

static inline bool segment_flags_make_sense(uint8_t flags, uint16_t source_port)
{
	if (flags & SEGMENT_SYN)
		return source_port != 0 && !(flags & (SEGMENT_FIN | SEGMENT_RST));
	return flags & (SEGMENT_ACK | SEGMENT_RST);
}

/* The sequence number after the segment's last. */
static inline uint32_t segment_end(const struct segment *segment)
{
	return segment->sequence + segment->payload_length + !!(segment->flags & SEGMENT_SYN) +
	       !!(segment->flags & SEGMENT_FIN);
}

static inline struct span segment_payload(const struct packet *packet,
					  const struct segment *segment)
{
	return (struct span){(const char *)packet->body + sizeof(struct tcp_header) +
				     segment->option_length,
			     segment->payload_length};
}

static inline bool flow_equal(const struct flow *a, const struct flow *b)
{
	return a->remote_port == b->remote_port && a->local_port == b->local_port &&
	       address_equal(&a->remote, &b->remote) && address_equal(&a->local, &b->local);
}

uint64_t flow_hash(const struct hash_key *key, const struct flow *flow, uint32_t salt);

/* Also sets the packet's ports. False if the header is cut short or contradicts itself. */
bool segment_parse(struct packet *packet, struct segment *segment);
bool segment_verify(const struct packet *packet, enum drop_reason *reason);
/* Unknown options are skipped; a broken one ends the list. */
struct syn_options segment_read_syn_options(const struct packet *packet,
					    const struct segment *segment);
void segment_read_options(const struct packet *packet, const struct segment *segment,
			  struct segment_options *options);

/* Where the options of an outgoing segment go, or its payload when it has none. */
static inline uint8_t *segment_content_in(const struct frame *frame,
					  const struct interface *interface, bool ipv4)
{
	return packet_body_in(frame, interface, ipv4) + sizeof(struct tcp_header);
}

/* The same, for a reply that is written over the packet. */
static inline uint8_t *segment_reply_content(const struct packet *packet)
{
	if (LIKELY(packet->is_plain))
		return packet->body + sizeof(struct tcp_header);
	return segment_content_in(packet->frame, packet->interface, packet->is_ipv4);
}

/* Each returns the length written, a multiple of four. */
uint8_t segment_write_syn_options(uint8_t *out, const struct syn_options *options);
uint8_t segment_write_sacks(uint8_t *out, const struct sequence_range *blocks, unsigned count);

/* Writes every header around options and a payload that are already in place. */
void segment_write(struct frame *frame, const struct interface *interface,
		   const uint8_t destination[MAC_BYTES], const struct flow *flow,
		   const struct segment *segment);

/* The same, over the packet's own frame, which then goes back to its sender. */
void segment_reply(const struct packet *packet, const struct segment *reply);
/* The same, for a caller that knows the checksum_sum of the options and payload. */
void segment_reply_summed(const struct packet *packet, const struct segment *reply,
			  uint64_t content_sum);
/* The same, with these options and no payload. */
void segment_reply_to_syn(const struct packet *packet, struct segment reply,
			  const struct syn_options *options);

/* Answers a segment that belongs to no connection (RFC 9293 section 3.10.7.1). */
void segment_reply_reset(const struct packet *packet, const struct segment *offender);
