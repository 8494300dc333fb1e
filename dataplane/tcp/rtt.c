#include "tcp/rtt.h"

#define NS_PER_US UINT64_C(1000)

#define FIRST_TIMEOUT_NS NS_PER_S
#define MOST_TIMEOUT_NS (60 * NS_PER_S)
#define MOST_BACKOFF 9

/* The longest that peers delay an ACK. As on Linux, it replaces the RFC's floor of one second. */
#define DELAYED_ACK_NS (200 * NS_PER_MS)

/* A cookie keeps no time, so the first reply has no sample yet; a probe costs only one segment. */
#define FIRST_PROBE_NS (300 * NS_PER_MS)
#define LEAST_PROBE_NS (10 * NS_PER_MS)

void rtt_start_timing(struct rtt *rtt, uint32_t sequence, uint64_t now_ns)
{
	if (rtt->is_timing)
		return;
	rtt->is_timing = true;
	rtt->timed_sequence = sequence;
	rtt->timed_at_ns = now_ns;
}

/* Section 2. */
void rtt_finish_timing(struct rtt *rtt, uint64_t now_ns)
{
	uint32_t sample_us =
		(uint32_t)(MIN(now_ns - rtt->timed_at_ns, MOST_TIMEOUT_NS) / NS_PER_US) + 1;

	if (rtt->smoothed_us == 0) {
		rtt->smoothed_us = sample_us;
		rtt->variation_us = sample_us / 2;
	} else {
		uint32_t error_us =
			MAX(sample_us, rtt->smoothed_us) - MIN(sample_us, rtt->smoothed_us);

		rtt->variation_us = (3 * rtt->variation_us + error_us) / 4;
		rtt->smoothed_us = (7 * rtt->smoothed_us + sample_us) / 8;
	}
	rtt->is_timing = false;
	rtt->backoff = 0;
}

uint64_t rtt_retransmission_timeout_ns(const struct rtt *rtt)
{
	uint64_t timeout_ns = FIRST_TIMEOUT_NS;

	if (rtt->smoothed_us != 0)
		timeout_ns = rtt->smoothed_us * NS_PER_US +
			     MAX(4 * NS_PER_US * rtt->variation_us, DELAYED_ACK_NS);
	return MIN(timeout_ns << rtt->backoff, MOST_TIMEOUT_NS);
}

/* Backends are near, and a buyer is waiting. */
uint64_t rtt_syn_timeout_ns(const struct rtt *rtt)
{
	return MIN(DELAYED_ACK_NS << rtt->backoff, MOST_TIMEOUT_NS);
}

void rtt_back_off(struct rtt *rtt)
{
	rtt->backoff = MIN(rtt->backoff + 1, MOST_BACKOFF);
}

uint64_t rtt_probe_timeout_ns(const struct rtt *rtt, bool is_lone_segment)
{
	uint64_t timeout_ns = FIRST_PROBE_NS;

	if (rtt->smoothed_us != 0)
		timeout_ns = 2 * NS_PER_US * rtt->smoothed_us +
			     (is_lone_segment ? DELAYED_ACK_NS : LEAST_PROBE_NS);
	return MIN(timeout_ns, rtt_retransmission_timeout_ns(rtt));
}

uint64_t rtt_reordering_window_ns(const struct rtt *rtt)
{
	return MAX(rtt->smoothed_us * NS_PER_US / 4, NS_PER_MS);
}
