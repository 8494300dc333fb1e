/*
 * Finds where each request of a byte stream starts and ends, with the engine's own parser. After
 * anything that it cannot follow, it waits for a piece that starts like a request.
 */
#pragma once

#include "http/body.h"

enum framer_state {
	FRAMER_BETWEEN,
	FRAMER_HEAD,
	FRAMER_BODY,
	FRAMER_TRAILERS,
	FRAMER_SKIPPING, /* the rest of a counted body that has a gap */
	FRAMER_LOST,
};

/* Starts zeroed. */
struct framer {
	enum framer_state state;
	struct http_body body;
	struct http_end_finder finder;
	bool is_head;
	uint32_t gathered_length;
	char *gathered; /* a head or trailers that came in pieces */
};

struct request_part {
	struct span bytes;
	bool is_stray; /* it belongs to no request */
	bool starts;
	bool ends;
	bool is_head; /* the method is known to be HEAD */
};

/* Takes the next part from the front of `piece`, which must not be empty. It may have no bytes. */
struct request_part framer_next(struct framer *framer, struct span *piece);
/* Bytes of the stream are missing. True if that spoils one more request. */
bool framer_skip(struct framer *framer, uint32_t length);
void framer_clear(struct framer *framer);

static inline bool framer_is_in_request(const struct framer *framer)
{
	return framer->state >= FRAMER_HEAD && framer->state <= FRAMER_TRAILERS;
}

/* Guesses from a segment's first bytes. */
bool starts_like_request(struct span bytes);
bool starts_like_tls(struct span bytes);
/* The length of a whole PROXY protocol header at the start, or 0. */
size_t preamble_length(struct span bytes);
