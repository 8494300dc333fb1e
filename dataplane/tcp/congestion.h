/* The congestion window: slow start (RFC 5681), then CUBIC (RFC 9438). Sizes are in bytes. */
#pragma once

#include "common/basics.h"

struct congestion {
	uint32_t window;
	uint32_t threshold;

	uint32_t last_peak; /* W_max */
	float reno_window;  /* W_est */
	float plateau_s;    /* K */
	float fraction;     /* growth of under a byte, carried to the next ACK */
	uint64_t epoch_ns;  /* when avoidance began; 0 until it has */
};

void congestion_init(struct congestion *congestion, uint32_t mss);

/* Call it only while the window is what limits sending (RFC 9438 section 5.8). */
void congestion_grow(struct congestion *congestion, uint32_t acknowledged, uint32_t mss,
		     uint32_t rtt_us, uint64_t now_ns);

void congestion_on_loss(struct congestion *congestion, uint32_t mss);
/* Further bytes have turned out to be lost while that loss is being repaired. */
void congestion_on_more_loss(struct congestion *congestion, uint32_t lost, uint32_t mss);
/* A timeout in a recovery that has already lowered the threshold does not lower it again. */
void congestion_on_timeout(struct congestion *congestion, uint32_t mss, bool is_recovering);
/* After a pause longer than the retransmission timeout (RFC 5681 section 4.1). */
void congestion_restart(struct congestion *congestion, uint32_t mss);
