/* SEGMENT ARRIVES: RFC 9293 section 3.10.7, with the checks of RFC 5961. */
#include "tcp/internal.h"

/* Spaces out answers to empty segments, so that two ends that disagree do not loop. */
#define CHALLENGE_GAP_NS (100 * NS_PER_MS)

#define LEAST_BACKEND_MSS 64

static void owe_ack(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	endpoint->receive.ack_need = TCP_ACK_NOW;
	tcp_queue_output(stack, endpoint);
}

static void challenge(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	if (stack->network->now_ns < endpoint->receive.next_challenge_ns)
		return;
	endpoint->receive.next_challenge_ns = stack->network->now_ns + CHALLENGE_GAP_NS;
	owe_ack(stack, endpoint);
}

static void reset_by_peer(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	tcp_enter_closed(stack, endpoint);
	tcp_queue_event(stack, endpoint);
}

static void take_window(struct tcp_sender *send, uint32_t sequence, uint32_t window)
{
	send->window = window;
	send->largest_window = MAX(send->largest_window, window);
	send->window_sequence = sequence;
}

/* Section 3.10.7.3. */
static void input_syn_sent(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
			   const struct packet *packet, const struct segment *segment)
{

	if (!(segment->flags & SEGMENT_ACK) || segment->acknowledgement != endpoint->send.next) {
		/* This clears an earlier connection on these ports, which the backend still has. */
		count_drop(stack->network->counters, DROP_OUT_OF_WINDOW);
		if (segment->flags & SEGMENT_ACK)
			segment_reply_reset(packet, segment);
		return;
	}
	if (segment->flags & SEGMENT_RST)
		reset_by_peer(stack, endpoint);
	if (!(segment->flags & SEGMENT_SYN))
		return;

	struct syn_options offer = segment_read_syn_options(packet, segment);
	offer.mss = MAX(offer.mss, LEAST_BACKEND_MSS);
	tcp_establish(stack, endpoint, segment->sequence + 1, &offer);
	take_window(&endpoint->send, segment->sequence, segment->window);
	if (endpoint->rtt.is_timing)
		rtt_finish_timing(&endpoint->rtt, stack->network->now_ns);
	endpoint->rtt.backoff = 0;
	endpoint->recovery.must_resend_one = false;
	endpoint->recovery.alarm = TCP_ALARM_NONE;
	owe_ack(stack, endpoint);
	tcp_queue_event(stack, endpoint);
}

/* RFC 5961 section 3.2. Some peers number a reset that follows their FIN like the FIN. */
static void input_reset(struct tcp_stack *stack, struct tcp_endpoint *endpoint, uint32_t sequence)
{
	const struct tcp_receiver *receive = &endpoint->receive;

	if (sequence == receive->next || (receive->has_fin && sequence == receive->fin_sequence)) {
		reset_by_peer(stack, endpoint);
		return;
	}
	count_drop(stack->network->counters, DROP_OUT_OF_WINDOW);
	if (sequence_within(sequence, receive->next, receive->edge))
		challenge(stack, endpoint);
}

/* Old duplicates pass too, since their ACK may be new. A window probe ends one past the edge. */
bool tcp_recognises(const struct tcp_endpoint *endpoint, const struct segment *segment)
{
	const struct tcp_sender *send = &endpoint->send;

	return sequence_within(segment->sequence, endpoint->receive.next - TCP_MOST_RECEIVE_BYTES,
			       endpoint->receive.edge + 1) &&
	       sequence_within(segment->acknowledgement,
			       send->unacknowledged - send->largest_window, send->next);
}

static void on_fin_acknowledged(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	if (endpoint->state == TCP_STATE_FIN_WAIT_1) {
		endpoint->state = TCP_STATE_FIN_WAIT_2;
		return;
	}
	if (endpoint->receive.ack_need != TCP_ACK_NONE)
		transmit_ack(stack, endpoint);
	tcp_enter_closed(stack, endpoint);
}

/* Section 3.10.7.4, the fifth check. */
static void input_ack(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
		      const struct packet *packet, const struct segment *segment)
{
	struct tcp_sender *send = &endpoint->send;
	uint32_t window = (uint32_t)segment->window << send->window_shift;
	struct segment_options options;

	if (sequence_before(segment->acknowledgement, send->unacknowledged))
		return;
	segment_read_options(packet, segment, &options);

	struct ack_news news = {
		.acknowledged = segment->acknowledgement - send->unacknowledged,
		.is_duplicate = segment->acknowledgement == send->unacknowledged &&
				segment_end(segment) == segment->sequence &&
				window == send->window && window > 0 && flight_size(send) > 0,
		.options = &options,
	};
	uint32_t bytes = MIN(news.acknowledged, stream_length(&send->bytes));

	if (news.acknowledged > 0 || !sequence_before(segment->sequence, send->window_sequence))
		take_window(send, segment->sequence, window);
	if (send->window > 0 && endpoint->recovery.alarm == TCP_ALARM_WINDOW_PROBE)
		endpoint->rtt.backoff = 0;
	send->unacknowledged = segment->acknowledgement;
	stream_consume(&send->bytes, &stack->buffers, bytes);
	recovery_on_ack(stack, endpoint, &news);
	if (news.acknowledged > bytes)
		on_fin_acknowledged(stack, endpoint);
}

static void input_synchronised(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
			       const struct packet *packet, const struct segment *segment)
{
	if (segment->flags & SEGMENT_RST) {
		input_reset(stack, endpoint, segment->sequence);
		return;
	}
	if (segment->flags & SEGMENT_SYN || !tcp_recognises(endpoint, segment)) {
		count_drop(stack->network->counters, DROP_OUT_OF_WINDOW);
		challenge(stack, endpoint);
		return;
	}

	/* Follows a router that fails over. */
	if (tcp_was_accepted(endpoint)) {
		endpoint->port = packet->interface->port;
		memcpy(endpoint->mac, packet->reply_mac, MAC_BYTES);
	}
	if (receive_is_bulk(endpoint, segment) && !endpoint->has_event) {
		tcp_gather(stack, endpoint);
	} else {
		tcp_queue_event(stack, endpoint);
		tcp_queue_output(stack, endpoint);
	}

	input_ack(stack, endpoint, packet, segment);
	if (endpoint->state == TCP_STATE_CLOSED)
		return;
	if (segment_end(segment) != segment->sequence)
		receive_text(stack, endpoint, segment, segment_payload(packet, segment));
	else if (sequence_before(segment->sequence, endpoint->receive.next))
		challenge(stack, endpoint); /* a keep-alive or window probe */
}

void tcp_input(struct tcp_stack *stack, struct tcp_endpoint *endpoint, const struct packet *packet,
	       const struct segment *segment)
{
	if (endpoint->state == TCP_STATE_SYN_SENT)
		input_syn_sent(stack, endpoint, packet, segment);
	else if (endpoint->state != TCP_STATE_CLOSED)
		input_synchronised(stack, endpoint, packet, segment);
}

void tcp_lower_path_mtu(struct tcp_stack *stack, struct tcp_endpoint *endpoint, uint32_t sequence,
			uint32_t mtu)
{
	struct tcp_sender *send = &endpoint->send;
	bool ipv4 = address_is_ipv4(&endpoint->flow.local);
	uint32_t least_mtu = ipv4 ? 576 : 1280;
	uint32_t mss = MAX(mtu, least_mtu) - ip_header_bytes(ipv4) - sizeof(struct tcp_header);

	/* RFC 5927 section 4.1: a forger would have to guess a number that is in flight. */
	if (endpoint->state == TCP_STATE_CLOSED ||
	    sequence - send->unacknowledged >= flight_size(send) || mss >= send->mss)
		return;

	count_event(stack->network->counters, EVENT_PATH_MTU_REDUCTIONS);
	send->mss = mss;
	recovery_lose_flight(endpoint, TCP_REPAIR_FAST); /* not congestion: the window stays */
	tcp_queue_output(stack, endpoint);
}
