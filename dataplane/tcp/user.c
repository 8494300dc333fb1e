/* The calls of an endpoint's owner: RFC 9293 sections 3.10.1 to 3.10.5. */
#include "tcp/internal.h"

#define MOST_SEND_BYTES (4u << 20)
#define FIRST_GAP_BYTES 14600 /* an initial window */
#define DELAYED_ACK_NS (20 * NS_PER_MS)
#define WRITE_RETRY_NS (10 * NS_PER_MS)
#define SEQUENCE_CLOCK_NS 4000 /* RFC 6528 */

static void start(struct tcp_stack *stack, struct tcp_endpoint *endpoint, const struct flow *flow,
		  uint32_t initial_sequence)
{
	uint32_t first = initial_sequence + 1;

	*endpoint = (struct tcp_endpoint){
		.flow = *flow,
		.write_retry_ns = NEVER_NS,
		.send = {.initial = initial_sequence, .unacknowledged = first, .next = first},
		.receive = {.ack_deadline_ns = NEVER_NS},
		.recovery = {.lost_until = first, .resent_until = first, .alarm_ns = NEVER_NS},
	};
	stream_init(&endpoint->send.bytes, first);
	tcp_insert(stack, endpoint);
}

void tcp_establish(struct tcp_stack *stack, struct tcp_endpoint *endpoint, uint32_t peer_sequence,
		   const struct syn_options *peer)
{
	uint16_t own_mss = interface_mss(&stack->network->interfaces[endpoint->port],
					 address_is_ipv4(&endpoint->flow.local));

	endpoint->state = TCP_STATE_ESTABLISHED;
	endpoint->permits_sack = peer->permits_sack;
	endpoint->send.mss = MIN(peer->mss, own_mss);
	endpoint->send.window_shift = peer->window_shift;
	endpoint->send.window_sequence = peer_sequence;
	congestion_init(&endpoint->congestion, endpoint->send.mss);

	endpoint->receive.window_shift = peer->scales_window ? SEGMENT_WINDOW_SHIFT : 0;
	endpoint->receive.next = peer_sequence;
	endpoint->receive.allowed_gap = FIRST_GAP_BYTES;
	endpoint->receive.edge = peer_sequence + MIN(endpoint->receive.capacity, UINT16_MAX);
	stream_init(&endpoint->receive.bytes, peer_sequence);
}

void tcp_accept(struct tcp_stack *stack, struct tcp_endpoint *endpoint, const struct packet *packet,
		const struct segment *first, const struct syn_options *peer)
{
	start(stack, endpoint, &packet->flow, first->acknowledgement - 1);
	endpoint->port = packet->interface->port;
	memcpy(endpoint->mac, packet->reply_mac, MAC_BYTES);
	endpoint->receive.capacity = UINT16_MAX; /* what the SYN-ACK offered */
	tcp_establish(stack, endpoint, first->sequence, peer);
}

void tcp_connect(struct tcp_stack *stack, struct tcp_endpoint *endpoint, const struct flow *flow,
		 struct neighbour *neighbour, uint32_t receive_capacity)
{
	start(stack, endpoint, flow,
	      (uint32_t)(flow_hash(&stack->sequence_key, flow, 0) +
			 stack->network->now_ns / SEQUENCE_CLOCK_NS));
	endpoint->state = TCP_STATE_SYN_SENT;
	endpoint->neighbour = neighbour;
	endpoint->port = neighbour->hop.port;
	endpoint->receive.capacity = receive_capacity;
	endpoint->recovery.must_resend_one = true; /* the SYN */
	tcp_queue_output(stack, endpoint);
}

uint32_t tcp_send_limit(const struct tcp_stack *stack, const struct tcp_endpoint *endpoint)
{
	/* One window in flight and the next one ready; a peer that reads nothing holds little. */
	size_t useful = MIN(endpoint->send.window, 3 * endpoint->congestion.window) +
			BUFFER_SMALL_MESSAGE_BYTES / 2;

	return (uint32_t)MIN(MIN(useful, MOST_SEND_BYTES), buffer_pool_share(&stack->buffers));
}

uint32_t tcp_send_room(const struct tcp_stack *stack, const struct tcp_endpoint *endpoint)
{
	uint32_t limit = tcp_send_limit(stack, endpoint);
	uint32_t queued = stream_length(&endpoint->send.bytes);

	if (UNLIKELY(endpoint->layer))
		queued += endpoint->layer->unsent_bytes;
	return limit - MIN(limit, queued);
}

void tcp_retry_later(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	endpoint->write_retry_ns = stack->network->now_ns + WRITE_RETRY_NS;
	tcp_queue_output(stack, endpoint);
}

bool tcp_write_wire(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
		    const struct span *parts, size_t part_count)
{
	struct stream *bytes = &endpoint->send.bytes;
	uint32_t end = bytes->end;

	if (endpoint->state == TCP_STATE_CLOSED)
		return true;

	tcp_queue_output(stack, endpoint);
	for (size_t i = 0; i < part_count; i++)
		end += parts[i].length;
	if (!stream_reserve(bytes, &stack->buffers, end, 0)) {
		tcp_retry_later(stack, endpoint);
		return false;
	}
	for (size_t i = 0; i < part_count; i++) {
		stream_store(bytes, bytes->end, parts[i]);
		bytes->end += parts[i].length;
	}
	return true;
}

bool tcp_write(struct tcp_stack *stack, struct tcp_endpoint *endpoint, const struct span *parts,
	       size_t part_count)
{
	if (UNLIKELY(endpoint->layer))
		return endpoint->layer->write(endpoint->layer, parts, part_count);
	return tcp_write_wire(stack, endpoint, parts, part_count);
}

void tcp_add_layer(struct tcp_endpoint *endpoint, struct tcp_layer *layer)
{
	endpoint->layer = layer;
	layer->wire = endpoint->receive.bytes;
	stream_init(&endpoint->receive.bytes, 0);
}

/* An update is worth a segment of its own once it would double what the peer may send. */
static void offer_larger_window(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	struct tcp_receiver *receive = &endpoint->receive;
	uint32_t offered = receive->edge - receive->next;

	if (endpoint->state == TCP_STATE_SYN_SENT || tcp_wire_has_ended(endpoint) ||
	    offered >= UINT16_MAX / 2 || receive_next_edge(endpoint) - receive->next <= 2 * offered)
		return;
	receive->ack_need = TCP_ACK_NOW;
	tcp_queue_output(stack, endpoint);
}

void tcp_consume(struct tcp_stack *stack, struct tcp_endpoint *endpoint, uint32_t length)
{
	stream_consume(&endpoint->receive.bytes, &stack->buffers, length);
	offer_larger_window(stack, endpoint);
}

void tcp_set_receive_capacity(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
			      uint32_t capacity)
{
	endpoint->receive.capacity = MIN(capacity, TCP_MOST_RECEIVE_BYTES);
	offer_larger_window(stack, endpoint);
}

void tcp_defer_ack(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	struct tcp_receiver *receive = &endpoint->receive;

	if (receive->ack_need == TCP_ACK_DEFERRABLE && receive->ack_deadline_ns == NEVER_NS)
		receive->ack_deadline_ns = stack->network->now_ns + DELAYED_ACK_NS;
}

void tcp_close(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	if (UNLIKELY(endpoint->layer))
		endpoint->layer->close(endpoint->layer);
	if (endpoint->state == TCP_STATE_ESTABLISHED)
		endpoint->state = TCP_STATE_FIN_WAIT_1;
	else if (endpoint->state == TCP_STATE_CLOSE_WAIT)
		endpoint->state = TCP_STATE_LAST_ACK;
	tcp_queue_output(stack, endpoint);
}

void tcp_enter_closed(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	endpoint->state = TCP_STATE_CLOSED;
	endpoint->receive.ack_need = TCP_ACK_NONE;
	endpoint->receive.ack_deadline_ns = NEVER_NS;
	endpoint->recovery.alarm_ns = NEVER_NS;
	stream_clear(&endpoint->send.bytes, &stack->buffers);
	range_set_clear(&endpoint->recovery.sacked, &stack->buffers);
	range_set_clear(&endpoint->receive.early, &stack->buffers);
}

void tcp_abort(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	if (endpoint->state != TCP_STATE_CLOSED && endpoint->state != TCP_STATE_SYN_SENT)
		transmit_reset(stack, endpoint, endpoint->send.next);
	tcp_enter_closed(stack, endpoint);
}
