/* The round-trip estimate and the timeouts that follow from it (RFC 6298). Zeroed, it is new. */
#pragma once

#include "common/basics.h"

struct rtt {
	uint64_t timed_at_ns;
	uint32_t timed_sequence; /* the first number of the one segment being timed */
	uint32_t smoothed_us;    /* 0 until the first sample */
	uint32_t variation_us;
	uint8_t backoff;
	bool is_timing;
};

/* For a segment sent for the first time. Retransmitting must clear `is_timing` (Karn's rule). */
void rtt_start_timing(struct rtt *rtt, uint32_t sequence, uint64_t now_ns);
/* For when the timed segment is acknowledged. */
void rtt_finish_timing(struct rtt *rtt, uint64_t now_ns);

uint64_t rtt_retransmission_timeout_ns(const struct rtt *rtt);
uint64_t rtt_syn_timeout_ns(const struct rtt *rtt);
void rtt_back_off(struct rtt *rtt);

/* RFC 8985 section 7.2. A lone segment may wait for a delayed ACK. */
uint64_t rtt_probe_timeout_ns(const struct rtt *rtt, bool is_lone_segment);

/* How long a gap may be reordering before it counts as loss (RFC 8985 section 6.2). */
uint64_t rtt_reordering_window_ns(const struct rtt *rtt);
