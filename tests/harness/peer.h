/*
 * One end of a scripted connection, a client's or a server's. It keeps count of sequence numbers
 * and does nothing unless told to. The link has no delay, so the box's answers are there at once.
 */
#pragma once

#include "harness/scene.h"

struct peer {
	struct packet header; /* addresses, and the options of its SYN */
	uint32_t first, next; /* of its own sequence numbers */
	uint32_t box_first, expected;
	uint16_t window; /* as it goes on the wire */
	uint16_t box_mss;
	uint8_t box_scale;
	uint32_t box_acknowledged, box_edge;
	bool got_fin, got_reset;
};

/* Each offers SACK, an Ethernet MSS, and a window of 1 MB by a scale of 4. */
struct peer peer_client(unsigned number, bool is_ipv6, uint32_t first_sequence);
/* Takes the box's SYN to a server from the outbox, and does not answer yet. */
struct peer peer_server(uint32_t first_sequence);

/* A segment at the next sequence number, which moves past it. It is for the caller to send. */
struct packet peer_segment(struct peer *peer, uint8_t flags, struct span payload);
struct packet peer_syn(struct peer *peer);

/* Sends the SYN and returns the SYN-ACK, which it does not acknowledge. */
const struct packet *peer_knock(struct peer *client);
void peer_connect(struct peer *client);
void peer_accept(struct peer *server);

/* Sends as much as the box's window takes, in full segments, and returns how much that was. */
size_t peer_write(struct peer *peer, struct span data);
/* All of it must fit. */
void peer_send(struct peer *peer, const char *text);
/* An empty segment: ACK, FIN | ACK or RST. */
void peer_signal(struct peer *peer, uint8_t flags);

/* The next segment from the box, or NULL. Taking is not receiving: an ACK will not cover it. */
const struct packet *peer_take(struct peer *peer);
/* The same, but the segment has data or a SYN, FIN or RST. Bare ACKs before it are passed over. */
const struct packet *peer_take_content(struct peer *peer);
/* Lets time pass until there is such a segment. */
const struct packet *peer_await(struct peer *peer, uint64_t longest_ns);
/* Counts a segment as received if it is the next in order, and returns its new bytes. */
struct span peer_receive(struct peer *peer, const struct packet *segment);

/* Receives and acknowledges until the box falls silent. The text lasts until the next call. */
const char *peer_read(struct peer *peer);

bool peer_server_is_called(void);
