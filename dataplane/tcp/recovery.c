/*
 * Finds what was lost: from SACK blocks (RFC 6675), from duplicate ACKs for a peer without them
 * (RFC 6582), or by timeout (RFC 6298). output.c does the resending.
 */
#include "tcp/internal.h"

#define DUPLICATE_THRESHOLD 3

/* After this many timeouts in a row, suspect a path that drops big segments and says nothing. */
#define BLACK_HOLE_BACKOFF 3
#define BLACK_HOLE_MSS 1220

static uint32_t highest_sacked(const struct tcp_endpoint *endpoint)
{
	const struct range_set *sacked = &endpoint->recovery.sacked;

	return sacked->count ? sacked->ranges[sacked->count - 1].end
			     : endpoint->send.unacknowledged;
}

static uint32_t not_sacked(const struct tcp_endpoint *endpoint, uint32_t start, uint32_t end)
{
	return range_set_missing(&endpoint->recovery.sacked, (struct sequence_range){start, end});
}

uint32_t recovery_bytes_in_network(const struct tcp_endpoint *endpoint)
{
	const struct tcp_recovery *recovery = &endpoint->recovery;
	uint32_t bytes =
		not_sacked(endpoint, endpoint->send.unacknowledged, recovery->resent_until) +
		not_sacked(endpoint, recovery->lost_until, endpoint->send.next);

	/* Without SACK, each duplicate ACK stands for a segment that has left the network. */
	return bytes - MIN(bytes, recovery->duplicate_acks * endpoint->send.mss);
}

struct sequence_range recovery_next_lost(const struct tcp_endpoint *endpoint)
{
	const struct tcp_recovery *recovery = &endpoint->recovery;

	return range_set_first_gap(
		&recovery->sacked,
		(struct sequence_range){recovery->resent_until, recovery->lost_until});
}

static void lose_first_segment(struct tcp_endpoint *endpoint)
{
	const struct tcp_sender *send = &endpoint->send;

	endpoint->recovery.lost_until = sequence_min(send->unacknowledged + send->mss, send->next);
	endpoint->recovery.resent_until = send->unacknowledged;
	endpoint->recovery.must_resend_one = true;
}

void recovery_begin_fast(struct tcp_endpoint *endpoint)
{
	struct tcp_recovery *recovery = &endpoint->recovery;

	congestion_on_loss(&endpoint->congestion, endpoint->send.mss);
	recovery->repair = TCP_REPAIR_FAST;
	recovery->ends_at = endpoint->send.next;
	if (recovery->resent_until == endpoint->send.unacknowledged)
		lose_first_segment(endpoint);
	recovery->lost_until = sequence_max(recovery->lost_until, highest_sacked(endpoint));
}

void recovery_lose_flight(struct tcp_endpoint *endpoint, enum tcp_repair repair)
{
	struct tcp_recovery *recovery = &endpoint->recovery;

	recovery->repair = (uint8_t)repair;
	recovery->ends_at = endpoint->send.next;
	recovery->lost_until = endpoint->send.next;
	recovery->resent_until = endpoint->send.unacknowledged;
	recovery->duplicate_acks = 0;
	recovery->must_resend_one = true;
	endpoint->rtt.is_timing = false;
}

void recovery_on_timeout(struct tcp_stack *stack, struct tcp_endpoint *endpoint)
{
	struct tcp_sender *send = &endpoint->send;

	count_event(stack->network->counters, EVENT_RETRANSMISSION_TIMEOUTS);
	rtt_back_off(&endpoint->rtt);
	if (endpoint->state == TCP_STATE_SYN_SENT) {
		endpoint->rtt.is_timing = false;
		endpoint->recovery.must_resend_one = true;
		return;
	}
	if (endpoint->rtt.backoff >= BLACK_HOLE_BACKOFF)
		send->mss = MIN(send->mss, BLACK_HOLE_MSS);

	/* RFC 2018 section 8: the peer may have dropped what it SACKed. */
	range_set_clear(&endpoint->recovery.sacked, &stack->buffers);
	congestion_on_timeout(&endpoint->congestion, send->mss,
			      endpoint->recovery.repair != TCP_REPAIR_NONE);
	recovery_lose_flight(endpoint, TCP_REPAIR_TIMEOUT);
}

static void note_sacks(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
		       const struct segment_options *options)
{
	const struct tcp_sender *send = &endpoint->send;
	struct range_set *sacked = &endpoint->recovery.sacked;

	range_set_trim(sacked, &stack->buffers, send->unacknowledged);
	for (unsigned i = 0; endpoint->permits_sack && i < options->sack_count; i++) {
		struct sequence_range block = options->sacks[i];

		if (flight_size(send) == 0 || block.start == block.end ||
		    !sequence_within(block.start, send->unacknowledged + 1, send->next) ||
		    !sequence_within(block.end, block.start, send->next))
			continue;

		/* Forgetting an old block costs a resend; ignoring new ones would stall us. */
		if (!range_set_add(sacked, &stack->buffers, block)) {
			range_set_make_room(sacked);
			range_set_add(sacked, &stack->buffers, block);
		}
	}
}

static void take_rtt_sample(struct tcp_endpoint *endpoint, uint64_t now_ns)
{
	uint32_t timed = endpoint->rtt.timed_sequence;

	if (endpoint->rtt.is_timing && (sequence_before(timed, endpoint->send.unacknowledged) ||
					not_sacked(endpoint, timed, timed + 1) == 0))
		rtt_finish_timing(&endpoint->rtt, now_ns);
}

static void on_progress(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
			uint32_t acknowledged)
{
	struct tcp_recovery *recovery = &endpoint->recovery;
	struct tcp_sender *send = &endpoint->send;

	if (send->is_window_limited && recovery->repair != TCP_REPAIR_FAST)
		congestion_grow(&endpoint->congestion, acknowledged, send->mss,
				endpoint->rtt.smoothed_us, stack->network->now_ns);
	send->is_window_limited &= sequence_before(send->unacknowledged, send->limited_until);

	/* The path works again, so a lossy one does not pay for old timeouts with longer ones. */
	if (endpoint->rtt.smoothed_us != 0)
		endpoint->rtt.backoff = 0;
	recovery->alarm = TCP_ALARM_NONE;
	recovery->has_probed = false;
	recovery->must_resend_one = false;
	recovery->lost_until = sequence_max(recovery->lost_until, send->unacknowledged);
	recovery->resent_until = sequence_max(recovery->resent_until, send->unacknowledged);

	if (recovery->repair != TCP_REPAIR_NONE &&
	    !sequence_before(send->unacknowledged, recovery->ends_at))
		recovery->repair = TCP_REPAIR_NONE;

	if (recovery->repair == TCP_REPAIR_FAST && recovery->duplicate_acks > 0) {
		/* RFC 6582 section 3.2: a partial ACK points at the next lost segment. */
		recovery->duplicate_acks -=
			MIN(recovery->duplicate_acks - 1, acknowledged / send->mss);
		lose_first_segment(endpoint);
	} else {
		recovery->duplicate_acks = 0;
	}
}

/* RFC 6675's IsLost, for the first unacknowledged byte. */
static bool first_is_lost(const struct tcp_endpoint *endpoint)
{
	const struct tcp_sender *send = &endpoint->send;
	uint32_t sacked_bytes =
		flight_size(send) - not_sacked(endpoint, send->unacknowledged, send->next);

	return endpoint->recovery.duplicate_acks >= DUPLICATE_THRESHOLD ||
	       endpoint->recovery.sacked.count >= DUPLICATE_THRESHOLD ||
	       sacked_bytes > (DUPLICATE_THRESHOLD - 1) * send->mss;
}

/* Once loss is certain, every gap below a SACK is taken as lost too. */
static void follow_sacks(struct tcp_endpoint *endpoint)
{
	struct tcp_recovery *recovery = &endpoint->recovery;
	uint32_t highest = highest_sacked(endpoint);

	if (sequence_before(recovery->lost_until, highest)) {
		if (recovery->repair == TCP_REPAIR_FAST)
			congestion_on_more_loss(&endpoint->congestion,
						not_sacked(endpoint, recovery->lost_until, highest),
						endpoint->send.mss);
		recovery->lost_until = highest;
	}

	/* Data sent well after the latest retransmission has arrived, so that was lost as well. */
	if (recovery->sacked.count > 0 && recovery->resent_until != endpoint->send.unacknowledged &&
	    sequence_before(recovery->next_when_resent + endpoint->send.mss, highest))
		recovery->resent_until = endpoint->send.unacknowledged;
}

void recovery_on_ack(struct tcp_stack *stack, struct tcp_endpoint *endpoint,
		     const struct ack_news *news)
{
	struct tcp_recovery *recovery = &endpoint->recovery;

	note_sacks(stack, endpoint, news->options);
	take_rtt_sample(endpoint, stack->network->now_ns);

	if (news->acknowledged > 0)
		on_progress(stack, endpoint, news->acknowledged);
	else if (news->is_duplicate && !endpoint->permits_sack &&
		 recovery->repair != TCP_REPAIR_TIMEOUT)
		/* No more can have left the network than were in it, whatever the peer repeats. */
		recovery->duplicate_acks =
			MIN(recovery->duplicate_acks + 1,
			    MAX(flight_size(&endpoint->send) / endpoint->send.mss,
				DUPLICATE_THRESHOLD));

	if (recovery->repair != TCP_REPAIR_NONE)
		follow_sacks(endpoint);
	else if (first_is_lost(endpoint))
		recovery_begin_fast(endpoint);
}
