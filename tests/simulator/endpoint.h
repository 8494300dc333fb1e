/*
 * The TCP of simulated clients and servers: plain, stubborn, and strict about what the gateway
 * sends it. It keeps both streams whole and counts in offsets from their first bytes, so it has no
 * wrapping arithmetic to get wrong.
 */
#pragma once

#include "harness/packet.h"
#include "simulator/bytes.h"

#define ENDPOINT_MAX_RANGES 16

struct endpoint_traits {
	uint32_t first_sequence;
	uint32_t window_bytes;
	uint32_t opening_segment_bytes; /* 0, or the size that the stream's start is cut into */
	uint16_t mss;                   /* 0: no option */
	bool sack;
	bool scales;
	uint8_t scale;
	bool probes_with_data; /* a zero window: as BSD does, not as Linux does */
};

enum endpoint_state {
	ENDPOINT_CONNECTING,
	ENDPOINT_ACCEPTING,
	ENDPOINT_OPEN,
	ENDPOINT_CLOSED,   /* both FINs are through */
	ENDPOINT_BROKEN,   /* reset or given up: answers with resets */
	ENDPOINT_VANISHED, /* answers nothing */
};

struct endpoint {
	struct endpoint_traits traits;
	struct packet header;
	void (*transmit)(const struct packet *packet);
	enum endpoint_state state;

	uint32_t peer_first_sequence;
	uint16_t peer_mss;
	uint8_t peer_scale;

	/* A FIN takes the offset after the last byte. */
	struct bytes outgoing;
	bool closing;
	int64_t acknowledged, sent, peer_edge, recover;
	unsigned duplicate_acks, unanswered;

	struct bytes incoming; /* its length is what has arrived in order */
	struct sequence_range ahead[ENDPOINT_MAX_RANGES]; /* the latest first */
	unsigned ahead_count;
	int64_t consumed, offered_edge, fin_offset;
	bool peer_closed;
	bool owes_ack;

	uint64_t timer_ns, next_challenge_ns;
};

/* `header` has the addresses of the segments it will send. */
void endpoint_connect(struct endpoint *endpoint, const struct packet *header,
		      const struct endpoint_traits *traits, uint64_t now_ns);
void endpoint_accept(struct endpoint *endpoint, const struct packet *syn,
		     const struct endpoint_traits *traits, uint64_t now_ns);
void endpoint_free(struct endpoint *endpoint);

void endpoint_receive(struct endpoint *endpoint, const struct packet *packet, uint64_t now_ns);
/* Sends what the application wrote to `outgoing`, and what the timer calls for. */
void endpoint_run(struct endpoint *endpoint, uint64_t now_ns);

/* Opens the window again, as an application does by reading. */
void endpoint_consume(struct endpoint *endpoint);
void endpoint_abort(struct endpoint *endpoint);

/* What a host sends back for a segment that has no connection (RFC 9293, 3.10.7.1). */
bool endpoint_reset_for(const struct packet *packet, struct packet *reset);

static inline bool endpoint_has_ended(const struct endpoint *endpoint)
{
	return endpoint->state > ENDPOINT_OPEN;
}
