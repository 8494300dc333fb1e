/*
 * What `rushgate replay` and the program that it starts, `rushgate-replay FD`, say to each other.
 *
 * The file FD holds a `struct replay_order`, the policy, and changes in order of time. Standard
 * input is the capture, and can seek. Standard output gets a `struct replay_outcome`. Both programs
 * come from one build, so structures travel as they lie in memory.
 */
#pragma once

#include "common/message.h"

#define REPLAY_MOST_SERVERS 256
#define REPLAY_MOST_CHOICES 64
#define REPLAY_NO_SERVICE UINT16_MAX

/* One `--server`. */
struct replay_choice {
	struct socket_address server;
	bool has_address;
	uint16_t service; /* or REPLAY_NO_SERVICE, to leave that open */
};

struct replay_order {
	struct settings settings;
	uint64_t policy_bytes;
	uint64_t backend_delay_ms;
	uint64_t memory_bytes; /* the most to hold of the capture's connections */
	bool stock_has_slots;
	bool missing_stock_is_sold_out;
	bool takes_stock[POLICY_MAX_ROUTES]; /* a unit for each request that the route admits */
	int64_t start_unix_s; /* what the first frame's time is to count as; 0: itself */
	uint32_t choice_count;
	struct replay_choice choices[REPLAY_MOST_CHOICES];
};

/* An edit of one list. The bytes of its texts follow it. See enum list_id. */
struct replay_change {
	uint64_t at_ms; /* after the first frame */
	struct prefix prefix;
	uint32_t units;
	uint8_t list;
	bool removes;
	uint8_t text_lengths[2];
};

#define REPLAY_COUNTS(X)                                                             \
	X(frames, "frames in the capture")                                           \
	X(connections, "client connections")                                         \
	X(joined_connections, "of them began before the capture")                    \
	X(silent_connections, "of them sent nothing, and were played as a SYN")      \
	X(requests, "requests played")                                               \
	X(dropped_requests, "of them were dropped unread, as the blacklist says")    \
	X(unanswered_requests, "of them were given up by the client or the gateway") \
	X(units_sold, "units of stock sold")                                         \
	X(bans, "automatic bans")

#define REPLAY_OMISSIONS(X)                                                                       \
	X(cut_requests, "requests with a gap: judged only if their start sufficed")               \
	X(truncated_frames, "frames cut short by the snapshot length: capture with `-s 0`")       \
	X(encrypted_connections, "TLS connections: capture where the traffic is plain")           \
	X(nameless_connections, "connections whose PROXY header came before the capture")         \
	X(unproven_connections, "connections that the server never took up: forged, or too late") \
	X(stray_bytes, "bytes that are not HTTP/1, or whose request's start is missing")          \
	X(foreign_frames, "TCP frames of other servers and protocols")                            \
	X(other_frames, "frames that are not TCP")                                                \
	X(unreadable_frames, "frames with broken headers, and IP fragments")                      \
	X(late_frames, "frames over a second out of order: sort the capture")                     \
	X(rejected_entries, "list entries that found no room: raise `dataplane.tables`")

struct replay_tally {
#define X(name, help) uint64_t name;
	REPLAY_COUNTS(X)
	REPLAY_OMISSIONS(X)
#undef X
};

/* An address that clients spoke to. */
struct replay_server {
	struct socket_address address;
	uint64_t frames;
	uint64_t requests; /* segments that start like one, repeats included */
	uint64_t tls_handshakes;
	bool answers_syns; /* so its side of the traffic was captured too */
	uint16_t service;  /* that played it, or REPLAY_NO_SERVICE */
};

struct replay_outcome {
	char failure[MESSAGE_PROBLEM_BYTES]; /* why the capture cannot be read at all, or empty */
	char damage[MESSAGE_PROBLEM_BYTES];  /* why it could not be read to its end, or empty */
	bool ran_out_of_memory;
	uint64_t first_unix_ns;
	uint64_t duration_ns;
	struct replay_tally tally;
	uint32_t server_count;
	struct replay_server servers[REPLAY_MOST_SERVERS];
	struct counters counters;
};
