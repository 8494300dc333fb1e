/* Puts one segment on the wire. A port with no buffer loses it, as a network might. */
#include "tcp/internal.h"

/* Returns where the options or the payload go, or NULL. */
static uint8_t *begin(struct tcp_stack *stack, const struct tcp_endpoint *endpoint,
		      struct frame *frame)
{
	if (!network_begin_frame(stack->network, endpoint->port, frame))
		return NULL;
	return segment_content_in(frame, &stack->network->interfaces[endpoint->port],
				  address_is_ipv4(&endpoint->flow.local));
}

static void finish(struct tcp_stack *stack, const struct tcp_endpoint *endpoint,
		   struct frame *frame, const struct segment *segment)
{
	segment_write(frame, &stack->network->interfaces[endpoint->port],
		      endpoint->neighbour ? endpoint->neighbour->mac : endpoint->mac,
		      &endpoint->flow, segment);
	network_send_frame(stack->network, frame);
}

/* Starts a segment that acknowledges all we have, and so settles any ACK that was owed. */
static struct segment acknowledging(struct tcp_endpoint *endpoint, uint32_t sequence)
{
	struct tcp_receiver *receive = &endpoint->receive;

	receive->edge = receive_next_edge(endpoint);
	receive->ack_need = TCP_ACK_NONE;
	receive->ack_deadline_ns = NEVER_NS;
	receive->segments_unacknowledged = 0;
	return (struct segment){
		.sequence = sequence,
		.acknowledgement = receive->next,
		.window = (uint16_t)((receive->edge - receive->next) >> receive->window_shift),
		.flags = SEGMENT_ACK,
	};
}

void transmit_syn(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	struct syn_options offer = {
		.mss = interface_mss(&stack->network->interfaces[endpoint->port],
				     address_is_ipv4(&endpoint->flow.local)),
		.window_shift = SEGMENT_WINDOW_SHIFT,
		.scales_window = true,
		.permits_sack = true,
	};
	struct frame frame;
	uint8_t *options = begin(stack, endpoint, &frame);

	if (options)
		finish(stack, endpoint, &frame,
		       &(struct segment){.sequence = endpoint->send.initial,
					 .window = MIN(endpoint->receive.capacity, UINT16_MAX),
					 .option_length =
						 segment_write_syn_options(options, &offer),
					 .flags = SEGMENT_SYN});
}

/* The range may end with our FIN. SACK blocks travel only in bare ACKs, so data keeps its size. */
void transmit_range(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
		    struct sequence_range range)
{
	struct stream *bytes = &endpoint->send.bytes;
	struct segment segment = acknowledging(endpoint, range.start);
	struct frame frame;
	uint8_t *payload = begin(stack, endpoint, &frame);

	if (!payload)
		return;
	if (sequence_before(bytes->end, range.end)) {
		segment.flags |= SEGMENT_FIN;
		range.end = bytes->end;
	}
	segment.payload_length = (uint16_t)range_length(range);
	if (segment.payload_length > 0 && range.end == bytes->end)
		segment.flags |= SEGMENT_PSH;
	stream_copy(bytes, range.start - bytes->start, segment.payload_length, (char *)payload);
	finish(stack, endpoint, &frame, &segment);
}

static void transmit_empty(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
			   uint32_t sequence)
{
	struct sequence_range blocks[SEGMENT_MAX_SACK_BLOCKS];
	unsigned block_count = receive_sack_blocks(endpoint, blocks);
	struct segment segment = acknowledging(endpoint, sequence);
	struct frame frame;
	uint8_t *options = begin(stack, endpoint, &frame);

	if (!options)
		return;
	if (block_count > 0)
		segment.option_length = segment_write_sacks(options, blocks, block_count);
	finish(stack, endpoint, &frame, &segment);
}

/* A peer whose window has shrunk would discard an ACK numbered past it. */
void transmit_ack(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	const struct tcp_sender *send = &endpoint->send;

	transmit_empty(stack, endpoint,
		       sequence_min(send->next, send->unacknowledged + send->window));
}

/* An old number draws an ACK with the peer's window, and commits no data past it. */
void transmit_window_probe(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	transmit_empty(stack, endpoint, endpoint->send.unacknowledged - 1);
}

void transmit_reset(struct tcp_stack *stack, struct tcp_endpoint *endpoint, uint32_t sequence)
{
	struct frame frame;

	if (begin(stack, endpoint, &frame))
		finish(stack, endpoint, &frame,
		       &(struct segment){.sequence = sequence,
					 .acknowledgement = endpoint->receive.next,
					 .flags = SEGMENT_RST | SEGMENT_ACK});
}
