/* The table of endpoints, and the queues and timers that decide which of them runs. */
#include "common/memory.h"
#include "tcp/internal.h"

#define MOST_GATHERING_NS 200000

bool tcp_stack_init(struct tcp_stack *stack, struct network *network, const struct hash_key *secret,
		    uint32_t most_endpoints, uint64_t buffer_bytes)
{
	stack->network = network;
	hash_key_derive(&stack->flow_key, secret, "flows");
	hash_key_derive(&stack->sequence_key, secret, "sequence numbers");
	TAILQ_INIT(&stack->with_event);
	TAILQ_INIT(&stack->gathering);
	TAILQ_INIT(&stack->with_output);
	TAILQ_INIT(&stack->awaiting_neighbour);
	stack->table_slots = most_endpoints;
	stack->table = table_allocate(most_endpoints, sizeof(void *));
	stack->slots_in_use = table_allocate(howmany(most_endpoints, 64), sizeof(uint64_t));
	return stack->table && stack->slots_in_use &&
	       buffer_pool_init(&stack->buffers, buffer_bytes, network->counters);
}

void tcp_stack_free(struct tcp_stack *stack)
{
	table_free(stack->table);
	table_free(stack->slots_in_use);
	buffer_pool_free(&stack->buffers);
}

static struct tcp_endpoint **slot_of(struct tcp_stack *stack, const struct tcp_endpoint *endpoint)
{
	return &stack->table[hash_reduce(endpoint->flow_hash, stack->table_slots)];
}

static void note_slot_use(struct tcp_stack *stack, const struct tcp_endpoint *endpoint)
{
	uint32_t slot = hash_reduce(endpoint->flow_hash, stack->table_slots);
	uint64_t *word = &stack->slots_in_use[slot / 64], bit = UINT64_C(1) << slot % 64;

	*word = stack->table[slot] ? *word | bit : *word & ~bit;
}

void tcp_insert(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	endpoint->flow_hash = tcp_flow_hash(stack, &endpoint->flow);
	endpoint->next_in_table = *slot_of(stack, endpoint);
	*slot_of(stack, endpoint) = endpoint;
	note_slot_use(stack, endpoint);
	stack->endpoint_count++;
}

void tcp_release(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	struct tcp_endpoint **link = slot_of(stack, endpoint);

	if (endpoint->receive.ack_need != TCP_ACK_NONE)
		transmit_ack(stack, endpoint);
	tcp_enter_closed(stack, endpoint);
	stream_clear(&endpoint->receive.bytes, &stack->buffers);
	if (UNLIKELY(endpoint->layer))
		stream_clear(&endpoint->layer->wire, &stack->buffers);
	timer_stop(&endpoint->timer);

	if (endpoint->has_event)
		TAILQ_REMOVE(&stack->with_event, endpoint, event_link);
	if (endpoint->is_gathering)
		TAILQ_REMOVE(&stack->gathering, endpoint, event_link);
	if (endpoint->has_output)
		TAILQ_REMOVE(&stack->with_output, endpoint, output_link);
	if (endpoint->awaits_neighbour)
		TAILQ_REMOVE(&stack->awaiting_neighbour, endpoint, output_link);

	while (*link != endpoint)
		link = &(*link)->next_in_table;
	*link = endpoint->next_in_table;
	note_slot_use(stack, endpoint);
	stack->endpoint_count--;
}

void tcp_gather(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	if (endpoint->is_gathering || endpoint->has_event)
		return;
	endpoint->is_gathering = true;
	endpoint->gathered_by_ns = stack->network->now_ns + MOST_GATHERING_NS;
	TAILQ_INSERT_TAIL(&stack->gathering, endpoint, event_link);
}

static uint64_t gathering_deadline(const struct tcp_stack *stack)
{
	const struct tcp_endpoint *oldest = TAILQ_FIRST(&stack->gathering);

	return oldest ? oldest->gathered_by_ns : NEVER_NS;
}

uint64_t tcp_next_deadline(const struct tcp_stack *stack)
{
	uint64_t timer_ns = timer_wheel_next_ns(&stack->timers);

	return MIN(timer_ns, gathering_deadline(stack));
}

void tcp_queue_event(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	if (UNLIKELY(endpoint->is_gathering)) {
		endpoint->is_gathering = false;
		TAILQ_REMOVE(&stack->gathering, endpoint, event_link);
		tcp_queue_output(stack, endpoint);
	}
	if (!endpoint->has_event)
		TAILQ_INSERT_TAIL(&stack->with_event, endpoint, event_link);
	endpoint->has_event = true;
}

struct tcp_endpoint *tcp_next_event(struct tcp_stack *stack)
{
	struct tcp_endpoint *endpoint = TAILQ_FIRST(&stack->with_event);

	if (endpoint) {
		TAILQ_REMOVE(&stack->with_event, endpoint, event_link);
		endpoint->has_event = false;
	}
	return endpoint;
}

void tcp_queue_output(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	if (endpoint->awaits_neighbour)
		TAILQ_REMOVE(&stack->awaiting_neighbour, endpoint, output_link);
	if (!endpoint->has_output)
		TAILQ_INSERT_TAIL(&stack->with_output, endpoint, output_link);
	endpoint->awaits_neighbour = false;
	endpoint->has_output = true;
}

void tcp_expire_timers(struct tcp_stack *stack)
{
	uint64_t now_ns = stack->network->now_ns;
	struct timer *timer;

	while (gathering_deadline(stack) <= now_ns)
		tcp_queue_event(stack, TAILQ_FIRST(&stack->gathering));
	while ((timer = timer_wheel_expire(&stack->timers, now_ns))) {
		struct tcp_endpoint *endpoint = CONTAINER_OF(timer, struct tcp_endpoint, timer);

		if (endpoint->recovery.alarm_ns <= now_ns)
			output_on_alarm(stack, endpoint);
		if (endpoint->write_retry_ns <= now_ns) {
			endpoint->write_retry_ns = NEVER_NS;
			tcp_queue_event(stack, endpoint);
		}
		tcp_queue_output(stack, endpoint);
	}
}

void tcp_flush(struct tcp_stack *stack)
{
	struct tcp_endpoint *endpoint;

	if (stack->network->has_new_neighbour) {
		stack->network->has_new_neighbour = false;
		while ((endpoint = TAILQ_FIRST(&stack->awaiting_neighbour)))
			tcp_queue_output(stack, endpoint);
	}

	while ((endpoint = TAILQ_FIRST(&stack->with_output))) {
		TAILQ_REMOVE(&stack->with_output, endpoint, output_link);
		endpoint->has_output = false;
		output_run(stack, endpoint);

		if (endpoint->neighbour && !endpoint->neighbour->is_known) {
			endpoint->awaits_neighbour = true;
			TAILQ_INSERT_TAIL(&stack->awaiting_neighbour, endpoint, output_link);
		}
		timer_set(&stack->timers, &endpoint->timer,
			  MIN(MIN(endpoint->recovery.alarm_ns, endpoint->receive.ack_deadline_ns),
			      endpoint->write_retry_ns));
	}
}
