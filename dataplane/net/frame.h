/* Ethernet frames as the engine and its drivers exchange them. The driver owns every buffer. */
#pragma once

#include "common/address.h"

#define MAC_BYTES 6

/* Every buffer has this much room from `data` on, so a reply can be written over a request. */
#define FRAME_ROOM_BYTES 1664

enum frame_fate {
	FRAME_FINISHED,  /* free it */
	FRAME_REPLY,     /* it now holds an answer: send it on its port */
	FRAME_HAND_OVER, /* give it to the engine of `lcore`, with `port` and `visits` as they are
			  */
};

struct frame {
	uint8_t *data;
	uint16_t length;
	uint8_t port;
	uint8_t visits;         /* how many engines have had it: 0 from a port */
	bool checksum_verified; /* by the port, for IP and TCP both */

	/* Set by the engine. */
	uint8_t fate;
	uint8_t lcore;
	/*
	 * Non-zero only on a port with checksum_offload, for an outgoing TCP segment. Its IPv4
	 * checksum is then 0 and its TCP checksum is the pseudo-header's sum, for the port to
	 * finish.
	 */
	uint8_t offload_link_bytes;
	uint8_t offload_ip_bytes; /* 20 for IPv4, 40 for IPv6 */
};

/* What the driver found out about a port. */
struct port_traits {
	uint8_t mac[MAC_BYTES];
	bool checksum_offload;
	bool steers_flows; /* RSS: it has a queue for each lcore, and a flow stays on one */

	bool carries_loopback; /* see loopback.h */
};

/* A TCP conversation, seen from this box. Ports are in host byte order. */
struct flow {
	struct address remote;
	struct address local;
	uint16_t remote_port;
	uint16_t local_port;
};

/* Who sent a frame for the host. Each has its own allowance, so a flood starves no nearer sender.
 */
enum sender_kind {
	SENDER_GATEWAY,
	SENDER_NEIGHBOUR,
	SENDER_DISTANT,
	SENDER_KIND_COUNT
};

/* Copies a frame to its port's tap, or counts it as dropped. It gets the output's context. */
typedef void frame_to_host(void *context, const struct frame *frame, enum sender_kind sender,
			   uint64_t now_ns);

/* How an engine sends frames that are not answers written in place. */
struct frame_output {
	void *context;
	/* A buffer for the next frame, or NULL, which loses it. Each is followed by one `send`. */
	uint8_t *(*take_buffer)(void *context, uint8_t port);
	void (*send)(void *context, const struct frame *frame);
	/* Optional, and only a hint: whether the port would put this flow on our own queue. */
	bool (*arrives_here)(void *context, uint8_t port, const struct flow *flow);
};
