/* Decides what an endpoint sends, and which alarm then watches over it. */
#include "net/resolver.h"
#include "tcp/internal.h"

/* At most one segment from `start`, ending by `limit`. Our FIN rides with the last bytes. */
static struct sequence_range one_segment(const struct tcp_endpoint *endpoint, uint32_t start,
					 uint32_t limit)
{
	uint32_t bytes_end = endpoint->send.bytes.end;
	uint32_t end = sequence_min(start + endpoint->send.mss, bytes_end);

	if (end == bytes_end && tcp_owes_fin(endpoint))
		end++;
	return (struct sequence_range){start, sequence_max(start, sequence_min(end, limit))};
}

static struct sequence_range next_new(const struct tcp_endpoint *endpoint)
{
	const struct tcp_sender *send = &endpoint->send;
	uint32_t window_end = send->unacknowledged + send->window;

	/* A FIN takes no room in the peer's buffer. */
	return one_segment(endpoint, send->next, window_end + (window_end == send->bytes.end));
}

static void send_new(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
		     struct sequence_range range)
{
	rtt_start_timing(&endpoint->rtt, range.start, stack->network->now_ns);
	transmit_range(stack, endpoint, range);
	endpoint->send.next = range.end;
	endpoint->send.last_data_ns = stack->network->now_ns;
}

static void send_again(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
		       struct sequence_range range)
{
	count_event(stack->network->counters, EVENT_RETRANSMISSIONS);
	if (sequence_within(endpoint->rtt.timed_sequence, range.start, range.end - 1) ||
	    !endpoint->permits_sack)
		endpoint->rtt.is_timing = false;
	transmit_range(stack, endpoint, range);
	endpoint->recovery.next_when_resent = endpoint->send.next;
}

static bool window_allows(struct tcp_endpoint *endpoint, uint32_t in_network,
			  struct sequence_range range)
{
	if (in_network + MIN(range_length(range), endpoint->send.mss) <=
	    endpoint->congestion.window)
		return true;
	endpoint->send.is_window_limited = true;
	endpoint->send.limited_until = endpoint->send.next;
	return false;
}

/* False when the congestion window is used up. */
static bool send_lost(struct tcp_stack *stack, struct tcp_endpoint *endpoint, uint32_t *in_network)
{
	struct tcp_recovery *recovery = &endpoint->recovery;

	for (;;) {
		struct sequence_range lost = recovery_next_lost(endpoint);

		lost = one_segment(endpoint, lost.start, lost.end);
		if (range_length(lost) == 0)
			return true;
		if (!recovery->must_resend_one && !window_allows(endpoint, *in_network, lost))
			return false;
		recovery->must_resend_one = false;
		recovery->resent_until = lost.end;
		send_again(stack, endpoint, lost);
		*in_network += range_length(lost);
	}
}

/* RFC 9293 section 3.8.6.2.1: do not chop data to fit a window that an ACK is about to widen. */
static bool is_sliver(const struct tcp_sender *send, struct sequence_range range)
{
	return range_length(range) < send->mss && sequence_before(range.end, send->bytes.end) &&
	       flight_size(send) > 0;
}

static void send_fresh(struct tcp_stack *stack, struct tcp_endpoint *endpoint, uint32_t in_network)
{
	struct tcp_sender *send = &endpoint->send;

	if (flight_size(send) == 0 && stack->network->now_ns - send->last_data_ns >
					      rtt_retransmission_timeout_ns(&endpoint->rtt))
		congestion_restart(&endpoint->congestion, send->mss);

	for (;;) {
		struct sequence_range range = next_new(endpoint);

		if (range_length(range) == 0 || is_sliver(send, range) ||
		    !window_allows(endpoint, in_network, range))
			return;
		send_new(stack, endpoint, range);
		in_network += range_length(range);
	}
}

static enum tcp_alarm alarm_needed(const struct tcp_endpoint *endpoint)
{
	const struct tcp_recovery *recovery = &endpoint->recovery;

	if (endpoint->state == TCP_STATE_SYN_SENT)
		return TCP_ALARM_RETRANSMIT;
	if (flight_size(&endpoint->send) == 0)
		return tcp_is_sending(endpoint) ? TCP_ALARM_WINDOW_PROBE : TCP_ALARM_NONE;
	if (recovery->repair != TCP_REPAIR_NONE)
		return TCP_ALARM_RETRANSMIT;
	if (recovery->sacked.count > 0)
		return TCP_ALARM_REORDERING;
	return endpoint->permits_sack && !recovery->has_probed ? TCP_ALARM_TAIL_PROBE
							       : TCP_ALARM_RETRANSMIT;
}

static uint64_t alarm_delay_ns(const struct tcp_endpoint *endpoint, enum tcp_alarm alarm)
{
	if (endpoint->state == TCP_STATE_SYN_SENT)
		return rtt_syn_timeout_ns(&endpoint->rtt);
	if (alarm == TCP_ALARM_REORDERING)
		return rtt_reordering_window_ns(&endpoint->rtt);
	if (alarm == TCP_ALARM_TAIL_PROBE)
		return rtt_probe_timeout_ns(&endpoint->rtt,
					    flight_size(&endpoint->send) <= endpoint->send.mss + 1);
	return rtt_retransmission_timeout_ns(&endpoint->rtt);
}

/* An alarm that is already running runs on; an ACK for new data has cleared it. */
static void set_alarm(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	struct tcp_recovery *recovery = &endpoint->recovery;
	enum tcp_alarm alarm = alarm_needed(endpoint);

	if (alarm == TCP_ALARM_NONE)
		recovery->alarm_ns = NEVER_NS;
	else if (alarm != recovery->alarm)
		recovery->alarm_ns = stack->network->now_ns + alarm_delay_ns(endpoint, alarm);
	recovery->alarm = (uint8_t)alarm;
}

static void send_syn(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	if (!endpoint->neighbour->is_known) {
		resolver_ask(stack->network, endpoint->neighbour);
		return;
	}
	if (endpoint->rtt.backoff == 0)
		rtt_start_timing(&endpoint->rtt, endpoint->send.initial, stack->network->now_ns);
	endpoint->recovery.must_resend_one = false;
	transmit_syn(stack, endpoint);
}

static bool ack_is_due(const struct tcp_receiver *receive, uint64_t now_ns)
{
	bool is_deferred = receive->ack_need == TCP_ACK_DEFERRABLE &&
			   receive->ack_deadline_ns != NEVER_NS &&
			   now_ns < receive->ack_deadline_ns;

	return receive->ack_need != TCP_ACK_NONE && !is_deferred;
}

void output_run(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	if (endpoint->state == TCP_STATE_CLOSED)
		return;

	if (endpoint->state == TCP_STATE_SYN_SENT) {
		if (endpoint->recovery.must_resend_one)
			send_syn(stack, endpoint);
	} else {
		uint32_t in_network = recovery_bytes_in_network(endpoint);

		if (send_lost(stack, endpoint, &in_network))
			send_fresh(stack, endpoint, in_network);
		if (ack_is_due(&endpoint->receive, stack->network->now_ns))
			transmit_ack(stack, endpoint);
	}
	set_alarm(stack, endpoint);
}

/* RFC 8985 section 7.3: new data if the peer has room, else the last segment again. */
static void send_tail_probe(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	struct tcp_sender *send = &endpoint->send;
	struct sequence_range range = next_new(endpoint);

	count_event(stack->network->counters, EVENT_TAIL_LOSS_PROBES);
	endpoint->recovery.has_probed = true;
	if (range_length(range) > 0) {
		send_new(stack, endpoint, range);
		return;
	}
	range.start = sequence_max(send->unacknowledged,
				   sequence_min(send->next, send->bytes.end) - send->mss);
	range.end = send->next;
	send_again(stack, endpoint, range);
}

void output_on_alarm(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	enum tcp_alarm alarm = endpoint->recovery.alarm;

	endpoint->recovery.alarm = TCP_ALARM_NONE;
	endpoint->recovery.alarm_ns = NEVER_NS;
	switch (alarm) {
	case TCP_ALARM_RETRANSMIT:
		recovery_on_timeout(stack, endpoint);
		if (endpoint->neighbour) /* it may have moved */
			resolver_ask(stack->network, endpoint->neighbour);
		break;
	case TCP_ALARM_TAIL_PROBE:
		send_tail_probe(stack, endpoint);
		break;
	case TCP_ALARM_REORDERING:
		recovery_begin_fast(endpoint);
		break;
	case TCP_ALARM_WINDOW_PROBE:
		rtt_back_off(&endpoint->rtt);
		transmit_window_probe(stack, endpoint);
		break;
	case TCP_ALARM_NONE:
		break;
	}
}
