/* What the ways of playing have in common: an order goes in, and a score comes out. */
#pragma once

#include "crowd.h"
#include "segment.h"

#define PLAY_BURST 32
#define PLAY_MOST_MS 60000
/* Only a failure waits this long. */
#define PLAY_PATIENCE_NS (10 * NS_PER_S)

#define SOLD_OUT_STATUS SPAN("HTTP/1.1 410 ")
#define SOLD_OUT_BODY SPAN("{\"error\":\"sold_out\"}")

/* No conversation starts after either bound. */
struct order {
	uint64_t most_ns;
	uint64_t most_conversations;
	uint64_t per_second; /* for a flood */
};

struct score {
	uint64_t started;
	uint64_t conversations; /* that were played to their end; in a proxied play, requests */
	uint64_t packets;       /* sent to the server */
	uint64_t replies;       /* each of them checked */
	uint64_t elapsed_ns;
	bool was_the_limit; /* the generator, and not the server */
};

/* A client's segments. The request's item is left blank. */
struct client_segments {
	struct segment_template syn, ack, request, fin, reset;
};

static inline void client_segments_prepare(struct client_segments *segments)
{
	segment_prepare(&segments->syn, SEGMENT_SYN, SEGMENT_SYN_OPTIONS);
	segment_prepare(&segments->ack, SEGMENT_ACK, SPAN(""));
	segment_prepare(&segments->request, SEGMENT_ACK | SEGMENT_PSH, SPAN(REQUEST));
	segment_leave_blank(&segments->request, REQUEST_OFFSET(ITEM));
	segment_prepare(&segments->fin, SEGMENT_ACK | SEGMENT_FIN, SPAN(""));
	segment_prepare(&segments->reset, SEGMENT_RST, SPAN(""));
}

static inline struct segment_end client_from(struct tour *tour, uint32_t sequence)
{
	uint32_t address = tour_next(tour);

	return (struct segment_end){
		.address = address,
		.peer_address = htonl(SERVER_ADDRESS),
		.port = tour->port,
		.peer_port = htons(SERVER_PORT),
		.sequence = sequence,
	};
}

static inline bool starts_with(struct span text, struct span start)
{
	return text.length >= start.length && memcmp(text.data, start.data, start.length) == 0;
}

static inline bool ends_with(struct span text, struct span end)
{
	return text.length >= end.length &&
	       memcmp(text.data + text.length - end.length, end.data, end.length) == 0;
}

/* For "%.*s": as much of a payload as tells one reply from another. */
#define STATUS_OF(payload) (int)MIN((payload).length, sizeof("HTTP/1.1 200") - 1), (payload).data
