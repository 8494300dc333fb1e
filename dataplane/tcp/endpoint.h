/* The state of one end of a TCP connection. Names in capitals are those of RFC 9293. */
#pragma once

#include "net/network.h"
#include "tcp/congestion.h"
#include "tcp/ranges.h"
#include "tcp/rtt.h"
#include "tcp/stream.h"
#include "tcp/timer.h"

/* The door stands in for LISTEN and SYN-RECEIVED, and a spent cookie for TIME-WAIT. */
enum tcp_state {
	TCP_STATE_CLOSED,
	TCP_STATE_SYN_SENT,
	TCP_STATE_ESTABLISHED,
	TCP_STATE_FIN_WAIT_1,
	TCP_STATE_FIN_WAIT_2,
	TCP_STATE_CLOSE_WAIT,
	TCP_STATE_CLOSING,
	TCP_STATE_LAST_ACK,
};

struct tcp_sender {
	struct stream bytes;     /* from the oldest unacknowledged one on; our FIN follows them */
	uint32_t initial;        /* ISS */
	uint32_t unacknowledged; /* SND.UNA */
	uint32_t next;           /* SND.NXT, which never goes back */
	uint32_t window;         /* SND.WND */
	uint32_t largest_window;
	uint32_t window_sequence; /* SND.WL1 */
	uint32_t mss;
	uint8_t window_shift;
	bool is_window_limited; /* the congestion window held back data in this round trip */
	uint32_t limited_until;
	uint64_t last_data_ns;
};

enum tcp_ack_need {
	TCP_ACK_NONE,
	TCP_ACK_DEFERRABLE, /* one segment, in order */
	TCP_ACK_NOW,
};

struct tcp_receiver {
	struct stream bytes;
	struct range_set early; /* stored past a gap */
	uint32_t next;          /* RCV.NXT */
	uint32_t edge;          /* the furthest that we have offered to take */
	uint32_t capacity;      /* how many bytes the owner lets us hold */
	uint32_t allowed_gap;   /* how far past RCV.NXT a segment may start */
	uint32_t latest_early;  /* for the first SACK block */
	uint32_t fin_sequence;
	uint8_t window_shift;
	uint8_t segments_unacknowledged;
	uint8_t ack_need;
	bool knows_fin;
	bool has_fin; /* and every byte before it */
	uint64_t ack_deadline_ns;
	uint64_t next_challenge_ns;
};

enum tcp_alarm {
	TCP_ALARM_NONE,
	TCP_ALARM_RETRANSMIT,
	TCP_ALARM_TAIL_PROBE,
	TCP_ALARM_REORDERING,
	TCP_ALARM_WINDOW_PROBE,
};

enum tcp_repair {
	TCP_REPAIR_NONE,
	TCP_REPAIR_FAST,    /* the congestion window does not grow */
	TCP_REPAIR_TIMEOUT, /* it grows by slow start */
};

/* Bytes before `lost_until` that are not SACKed are lost; those before `resent_until` are resent.
 */
struct tcp_recovery {
	struct range_set sacked;
	uint32_t lost_until;
	uint32_t resent_until;     /* RFC 6675's HighRxt */
	uint32_t ends_at;          /* its RecoveryPoint */
	uint32_t next_when_resent; /* SND.NXT at the latest retransmission */
	uint32_t duplicate_acks;
	uint8_t repair;
	uint8_t alarm;
	bool must_resend_one; /* whatever the congestion window says */
	bool has_probed;
	uint64_t alarm_ns;
};

struct tcp_stack;

/*
 * Stands between an endpoint and its owner, as TLS does. What arrives goes to `wire`, and the layer
 * fills the endpoint's `receive.bytes`. The owner's calls stay the same.
 */
struct tcp_layer {
	struct stream wire;
	uint32_t unsent_bytes; /* that the owner has written and the layer still holds */
	bool has_ended;        /* it will add nothing more to `receive.bytes` */
	bool is_whole;         /* and the peer meant to end there */
	bool (*write)(struct tcp_layer *layer, const struct span *parts, size_t part_count);
	void (*close)(struct tcp_layer *layer);
};

struct tcp_endpoint {
	struct flow flow;
	uint64_t flow_hash;
	struct tcp_endpoint *next_in_table;

	uint8_t state;
	bool permits_sack;
	bool has_event;
	bool is_gathering; /* see tcp_gather */
	bool has_output;
	bool awaits_neighbour;
	uint8_t port;
	uint8_t mac[MAC_BYTES];      /* of a connection we accepted */
	struct neighbour *neighbour; /* of one we opened, else NULL */
	struct tcp_layer *layer;     /* or NULL */

	TAILQ_ENTRY(tcp_endpoint) event_link;  /* also while it is gathering */
	TAILQ_ENTRY(tcp_endpoint) output_link; /* also while it awaits its neighbour */
	struct timer timer;
	uint64_t write_retry_ns;
	uint64_t gathered_by_ns;

	struct tcp_sender send;
	struct tcp_receiver receive;
	struct tcp_recovery recovery;
	struct congestion congestion;
	struct rtt rtt;
};

static inline bool tcp_was_accepted(const struct tcp_endpoint *endpoint)
{
	return endpoint->neighbour == NULL;
}

/* The peer's bytes as they came. */
static inline struct stream *tcp_wire(struct tcp_endpoint *endpoint)
{
	return UNLIKELY(endpoint->layer) ? &endpoint->layer->wire : &endpoint->receive.bytes;
}

/* Our FIN is queued or on its way. */
static inline bool tcp_owes_fin(const struct tcp_endpoint *endpoint)
{
	return endpoint->state == TCP_STATE_FIN_WAIT_1 || endpoint->state == TCP_STATE_CLOSING ||
	       endpoint->state == TCP_STATE_LAST_ACK;
}

/* Something that the owner wrote, or its close, has not been acknowledged yet. */
static inline bool tcp_is_sending(const struct tcp_endpoint *endpoint)
{
	return stream_length(&endpoint->send.bytes) > 0 || tcp_owes_fin(endpoint);
}

static inline bool tcp_wire_has_ended(const struct tcp_endpoint *endpoint)
{
	return endpoint->receive.has_fin || endpoint->state == TCP_STATE_CLOSED;
}

/* No more bytes will come. */
static inline bool tcp_input_has_ended(const struct tcp_endpoint *endpoint)
{
	return UNLIKELY(endpoint->layer) ? endpoint->layer->has_ended
					 : tcp_wire_has_ended(endpoint);
}

/* Nothing is there to read, and more may come. */
static inline bool tcp_awaits_input(const struct tcp_endpoint *endpoint)
{
	return stream_length(&endpoint->receive.bytes) == 0 && !tcp_input_has_ended(endpoint);
}

/* They ended with the peer's close, and not with a reset. */
static inline bool tcp_input_is_whole(const struct tcp_endpoint *endpoint)
{
	return UNLIKELY(endpoint->layer) ? endpoint->layer->is_whole : endpoint->receive.has_fin;
}

static inline uint32_t tcp_buffers_held(const struct tcp_endpoint *endpoint)
{
	return endpoint->send.bytes.buffer_count + endpoint->receive.bytes.buffer_count +
	       (endpoint->receive.early.count > 0) + (endpoint->recovery.sacked.count > 0) +
	       (UNLIKELY(endpoint->layer) ? endpoint->layer->wire.buffer_count : 0);
}
