/* What the files of tcp/ offer one another. */
#pragma once

#include "tcp/tcp.h"

/* stack.c */
void tcp_insert(struct tcp_stack *stack, struct tcp_endpoint *endpoint);
/* Queues the event, and the ACK, a moment later: more of a download is about to arrive. */
void tcp_gather(struct tcp_stack *stack, struct tcp_endpoint *endpoint);
void tcp_queue_event(struct tcp_stack *stack, struct tcp_endpoint *endpoint);
void tcp_queue_output(struct tcp_stack *stack, struct tcp_endpoint *endpoint);

/* user.c */
void tcp_establish(struct tcp_stack *stack, struct tcp_endpoint *endpoint, uint32_t peer_sequence,
		   const struct syn_options *peer);
void tcp_enter_closed(struct tcp_stack *stack, struct tcp_endpoint *endpoint);

/* receive.c */
/* Whether the segment is from the middle of a download, and worth gathering with the next. */
bool receive_is_bulk(const struct tcp_endpoint *endpoint, const struct segment *segment);
void receive_text(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
		  const struct segment *segment, struct span payload);
/* The edge that our next segment would offer. */
uint32_t receive_next_edge(const struct tcp_endpoint *endpoint);
unsigned receive_sack_blocks(const struct tcp_endpoint *endpoint,
			     struct sequence_range blocks[SEGMENT_MAX_SACK_BLOCKS]);

/* transmit.c: each sends one segment now. */
void transmit_syn(struct tcp_stack *stack, struct tcp_endpoint *endpoint);
void transmit_range(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
		    struct sequence_range range);
void transmit_ack(struct tcp_stack *stack, struct tcp_endpoint *endpoint);
void transmit_window_probe(struct tcp_stack *stack, struct tcp_endpoint *endpoint);
void transmit_reset(struct tcp_stack *stack, struct tcp_endpoint *endpoint, uint32_t sequence);

/* output.c */
void output_run(struct tcp_stack *stack, struct tcp_endpoint *endpoint);
void output_on_alarm(struct tcp_stack *stack, struct tcp_endpoint *endpoint);

/* recovery.c */
struct ack_news {
	uint32_t acknowledged; /* how far SND.UNA has just moved */
	bool is_duplicate;     /* by RFC 5681 section 2 */
	const struct segment_options *options;
};

void recovery_on_ack(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
		     const struct ack_news *news);
void recovery_begin_fast(struct tcp_endpoint *endpoint);
void recovery_on_timeout(struct tcp_stack *stack, struct tcp_endpoint *endpoint);
/* Declares all that is in flight and not SACKed lost. */
void recovery_lose_flight(struct tcp_endpoint *endpoint, enum tcp_repair repair);
/* RFC 6675's SetPipe, and the first rule of its NextSeg. */
uint32_t recovery_bytes_in_network(const struct tcp_endpoint *endpoint);
struct sequence_range recovery_next_lost(const struct tcp_endpoint *endpoint);

static inline uint32_t flight_size(const struct tcp_sender *send)
{
	return send->next - send->unacknowledged;
}
