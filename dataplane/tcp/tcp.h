/*
 * TCP for both legs (RFC 9293). It knows no HTTP and calls nobody back: it queues an event for an
 * endpoint whenever something may have changed, and the owner looks at what did.
 *
 * A stack belongs to one lcore. Endpoints live in their owner's memory, from tcp_accept or
 * tcp_connect until tcp_release. TCP never gives up on a peer; that is for the owner's timeouts.
 */
#pragma once

#include "tcp/endpoint.h"

#define TCP_MOST_RECEIVE_BYTES (UINT16_MAX << SEGMENT_WINDOW_SHIFT)

TAILQ_HEAD(tcp_endpoint_list, tcp_endpoint);

struct tcp_stack {
	struct network *network;
	struct buffer_pool buffers;
	struct hash_key flow_key;
	struct hash_key sequence_key;
	struct tcp_endpoint **table;
	uint64_t *slots_in_use; /* a bit for each, so that a stranger costs no cache miss */
	uint32_t table_slots;
	uint32_t endpoint_count;
	struct tcp_endpoint_list with_event;
	struct tcp_endpoint_list gathering; /* the oldest first */
	struct tcp_endpoint_list with_output;
	struct tcp_endpoint_list awaiting_neighbour;
	struct timer_wheel timers;
};

/* The stack's memory is zeroed. */
bool tcp_stack_init(struct tcp_stack *stack, struct network *network, const struct hash_key *secret,
		    uint32_t most_endpoints, uint64_t buffer_bytes);
void tcp_stack_free(struct tcp_stack *stack);

/* What the engine calls. */

static inline uint64_t tcp_flow_hash(const struct tcp_stack *stack, const struct flow *flow)
{
	return flow_hash(&stack->flow_key, flow, 0);
}

static inline bool tcp_slot_is_in_use(const struct tcp_stack *stack, uint32_t slot)
{
	return stack->slots_in_use[slot / 64] >> slot % 64 & 1;
}

static inline void tcp_prefetch(const struct tcp_stack *stack, uint64_t flow_hash)
{
	uint32_t slot = hash_reduce(flow_hash, stack->table_slots);

	if (tcp_slot_is_in_use(stack, slot))
		__builtin_prefetch(&stack->table[slot]);
}

static inline struct tcp_endpoint *tcp_find(const struct tcp_stack *stack, const struct flow *flow,
					    uint64_t flow_hash)
{
	uint32_t slot = hash_reduce(flow_hash, stack->table_slots);
	struct tcp_endpoint *endpoint = tcp_slot_is_in_use(stack, slot) ? stack->table[slot] : NULL;

	while (endpoint && !flow_equal(&endpoint->flow, flow))
		endpoint = endpoint->next_in_table;
	return endpoint;
}

/* Whether the segment's numbers fit this connection, rather than another on the same ports. */
bool tcp_recognises(const struct tcp_endpoint *endpoint, const struct segment *segment);
void tcp_input(struct tcp_stack *stack, struct tcp_endpoint *endpoint, const struct packet *packet,
	       const struct segment *segment);

/* A router could not pass the segment at `sequence` (RFC 1191 and 8201). */
void tcp_lower_path_mtu(struct tcp_stack *stack, struct tcp_endpoint *endpoint, uint32_t sequence,
			uint32_t mtu);

void tcp_expire_timers(struct tcp_stack *stack);
uint64_t tcp_next_deadline(const struct tcp_stack *stack);
/* Sends what is due. Calls before it only queue, so that a burst shares segments and ACKs. */
void tcp_flush(struct tcp_stack *stack);

/* What an owner calls. */

struct tcp_endpoint *tcp_next_event(struct tcp_stack *stack);

/* For a first segment that has proved its cookie. Give the segment to tcp_input next. */
void tcp_accept(struct tcp_stack *stack, struct tcp_endpoint *endpoint, const struct packet *packet,
		const struct segment *first, const struct syn_options *peer);
void tcp_connect(struct tcp_stack *stack, struct tcp_endpoint *endpoint, const struct flow *flow,
		 struct neighbour *neighbour, uint32_t receive_capacity);

/* The most that is worth queueing for this peer, and what is left of that. */
uint32_t tcp_send_limit(const struct tcp_stack *stack, const struct tcp_endpoint *endpoint);
uint32_t tcp_send_room(const struct tcp_stack *stack, const struct tcp_endpoint *endpoint);

/*
 * Queues all of the parts, even past the limit, or none when buffers have run out; an event then
 * follows when it is worth trying again. After a reset the bytes are thrown away.
 */
bool tcp_write(struct tcp_stack *stack, struct tcp_endpoint *endpoint, const struct span *parts,
	       size_t part_count);

/* The owner reads `receive.bytes`, which outlast a reset, and then consumes them. */
void tcp_consume(struct tcp_stack *stack, struct tcp_endpoint *endpoint, uint32_t length);
void tcp_set_receive_capacity(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
			      uint32_t capacity);

/* The owner has a whole message, so the peer is not waiting for an ACK: let it ride on data. */
void tcp_defer_ack(struct tcp_stack *stack, struct tcp_endpoint *endpoint);

/* Sends FIN after what is queued. */
void tcp_close(struct tcp_stack *stack, struct tcp_endpoint *endpoint);
/* Sends RST at once, if the connection is open. */
void tcp_abort(struct tcp_stack *stack, struct tcp_endpoint *endpoint);
/* Forgets the endpoint. The peer gets an ACK that it is owed, and nothing else. */
void tcp_release(struct tcp_stack *stack, struct tcp_endpoint *endpoint);

/* What a layer calls. */

/* It takes over the bytes that have arrived, and must last until tcp_release. */
void tcp_add_layer(struct tcp_endpoint *endpoint, struct tcp_layer *layer);
/* As tcp_write, beneath the layer. */
bool tcp_write_wire(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
		    const struct span *parts, size_t part_count);
/* For when buffers have run out: an event follows when it is worth trying again. */
void tcp_retry_later(struct tcp_stack *stack, struct tcp_endpoint *endpoint);
