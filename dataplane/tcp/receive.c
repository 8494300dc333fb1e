/* The receiving half: reassembly, the peer's FIN, SACK blocks and the window that we offer. */
#include "tcp/internal.h"

/* Within a burst. The burst's end acknowledges the rest. */
#define SEGMENTS_PER_ACK 8

/* A backend that has sent this much is far enough into slow start to miss no ACK. */
#define BULK_AFTER_BYTES (128 << 10)
#define MOST_GATHERED_SEGMENTS 44 /* 64 KB, as the kernel's receive offload */

/*
 * The more a stream holds, the more it must leave: a new order gets its first buffer long after
 * downloads have stopped growing. The very last are for sending, which drains the pool.
 */
static uint32_t buffers_to_leave(const struct buffer_pool *pool, uint32_t bytes_held)
{
	uint32_t reserve = buffer_pool_reserve(pool);

	if (bytes_held <= BUFFER_BYTES)
		return reserve / 8;
	return bytes_held <= BUFFER_SMALL_MESSAGE_BYTES ? reserve - reserve / 4 : reserve;
}

/* Where what we hold would start, if a layer had not taken its part of it. */
static uint32_t held_from(const struct tcp_endpoint *endpoint)
{
	const struct stream *bytes = &endpoint->receive.bytes;

	return UNLIKELY(endpoint->layer) ? endpoint->layer->wire.start - stream_length(bytes)
					 : bytes->start;
}

static bool store(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
		  struct sequence_range range, const char *bytes)
{
	struct tcp_receiver *receive = &endpoint->receive;
	struct stream *wire = tcp_wire(endpoint);
	struct buffer_pool *pool = &stack->buffers;

	/* A gap takes buffers that nobody has filled, so it is earned by bytes sent in order. */
	if (range.start - receive->next > receive->allowed_gap)
		return false;
	if (!stream_reserve(wire, pool, range.end,
			    buffers_to_leave(pool, range.end - held_from(endpoint))))
		return false;
	stream_store(wire, range.start, (struct span){bytes, range_length(range)});

	if (range.start != receive->next) {
		receive->latest_early = range.start;
		return range_set_add(&receive->early, pool, range);
	}

	receive->next = range.end;
	if (receive->early.count > 0) {
		struct sequence_range rest = {receive->next, receive->edge};

		receive->next = range_set_first_gap(&receive->early, rest).start;
		range_set_trim(&receive->early, pool, receive->next);
	}
	receive->allowed_gap =
		MIN(receive->allowed_gap + (receive->next - wire->end), TCP_MOST_RECEIVE_BYTES);
	wire->end = receive->next;
	return true;
}

/* RFC 9293 section 3.10.7.4, the eighth check. */
static void take_fin(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	struct tcp_receiver *receive = &endpoint->receive;

	receive->has_fin = true;
	receive->next++;
	receive->edge = sequence_max(receive->edge, receive->next);
	receive->ack_need = TCP_ACK_NOW;
	range_set_clear(&receive->early, &stack->buffers);

	if (endpoint->state == TCP_STATE_ESTABLISHED) {
		endpoint->state = TCP_STATE_CLOSE_WAIT;
	} else if (endpoint->state == TCP_STATE_FIN_WAIT_1) {
		endpoint->state = TCP_STATE_CLOSING;
	} else {
		transmit_ack(stack, endpoint);
		tcp_enter_closed(stack, endpoint);
	}
}

/*
 * Taken one by one, each segment would draw an ACK and go on alone, and both peers would spend
 * their time in interrupts.
 */
bool receive_is_bulk(const struct tcp_endpoint *endpoint, const struct segment *segment)
{
	const struct tcp_receiver *receive = &endpoint->receive;

	return segment->payload_length >= endpoint->send.mss && !tcp_was_accepted(endpoint) &&
	       segment->flags == SEGMENT_ACK && segment->sequence == receive->next &&
	       receive->early.count == 0 && receive->allowed_gap > BULK_AFTER_BYTES &&
	       receive->segments_unacknowledged + 1 < MOST_GATHERED_SEGMENTS &&
	       sequence_before(segment_end(segment) + endpoint->send.mss, receive->edge);
}

void receive_text(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
		  const struct segment *segment, struct span payload)
{
	struct tcp_receiver *receive = &endpoint->receive;
	uint32_t end = segment->sequence + segment->payload_length;
	bool is_orderly = segment->sequence == receive->next && receive->early.count == 0;

	if (receive->has_fin) {
		receive->ack_need = TCP_ACK_NOW;
		return;
	}
	if (segment->flags & SEGMENT_FIN && sequence_within(end, receive->next, receive->edge)) {
		receive->knows_fin = true;
		receive->fin_sequence = end;
	}

	struct sequence_range fresh = {sequence_max(segment->sequence, receive->next),
				       sequence_min(end, receive->edge)};
	if (sequence_before(fresh.start, fresh.end) &&
	    !store(stack, endpoint, fresh, payload.data + (fresh.start - segment->sequence))) {
		count_drop(stack->network->counters, DROP_NO_BUFFER);
		return;
	}

	if (receive->knows_fin && receive->next == receive->fin_sequence)
		take_fin(stack, endpoint);
	else if (!is_orderly || (++receive->segments_unacknowledged >= SEGMENTS_PER_ACK &&
				 !endpoint->is_gathering))
		transmit_ack(stack, endpoint); /* the sender counts these (RFC 5681 section 4.2) */
	else if (receive->ack_need == TCP_ACK_NONE && receive->next == end)
		receive->ack_need = TCP_ACK_DEFERRABLE;
	else
		receive->ack_need = TCP_ACK_NOW;
}

/* The edge never moves back, nor forward by a sliver (RFC 9293 section 3.8.6.2.2). */
uint32_t receive_next_edge(const struct tcp_endpoint *endpoint)
{
	const struct tcp_receiver *receive = &endpoint->receive;
	uint32_t edge =
		sequence_min(held_from(endpoint) + receive->capacity,
			     receive->next + ((uint32_t)UINT16_MAX << receive->window_shift));

	return sequence_before(edge, receive->edge + endpoint->send.mss) ? receive->edge : edge;
}

/* RFC 2018 section 4: the block with the latest segment first, then the highest. */
unsigned receive_sack_blocks(const struct tcp_endpoint *endpoint,
			     struct sequence_range blocks[SEGMENT_MAX_SACK_BLOCKS])
{
	const struct tcp_receiver *receive = &endpoint->receive;
	unsigned count = 0;

	if (!endpoint->permits_sack)
		return 0;
	for (uint32_t i = receive->early.count; i > 0; i--) {
		struct sequence_range range = receive->early.ranges[i - 1];

		if (sequence_within(receive->latest_early, range.start, range.end - 1)) {
			count = MIN(count, SEGMENT_MAX_SACK_BLOCKS - 1);
			memmove(blocks + 1, blocks, count++ * sizeof(*blocks));
			blocks[0] = range;
		} else if (count < SEGMENT_MAX_SACK_BLOCKS) {
			blocks[count++] = range;
		}
	}
	return count;
}
