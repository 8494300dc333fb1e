/*
 * Finds the TCP segment in a captured frame. Unlike the engine's parser it checks no checksum and
 * takes any length, since a capture sees frames before and after a NIC's offloads.
 */
#pragma once

#include "net/segment.h"

struct recorded {
	struct flow flow; /* as its receiver sees it: `remote` sent it */
	uint32_t sequence;
	uint32_t acknowledgement;
	uint32_t payload_length; /* on the wire */
	struct span payload;     /* as much of it as was captured */
	uint8_t flags;
};

enum decoded {
	DECODED_TCP,
	DECODED_OTHER,
	DECODED_UNREADABLE,
};

/* `link` is one of libpcap's DLT_ numbers. */
bool decode_knows_link(int link);
enum decoded decode_frame(int link, struct span captured, uint32_t wire_length,
			  struct recorded *segment);

static inline bool recorded_answers_syn(const struct recorded *segment)
{
	return segment->flags & SEGMENT_SYN && segment->flags & SEGMENT_ACK;
}

static inline struct flow flow_reversed(const struct flow *flow)
{
	return (struct flow){flow->local, flow->remote, flow->local_port, flow->remote_port};
}
