#include "tcp/congestion.h"

#include <math.h>

#define CUBIC_C 0.4f
#define CUBIC_BETA 0.7f
#define RENO_ALPHA (3 * (1 - CUBIC_BETA) / (1 + CUBIC_BETA))

#define MOST_WINDOW (16u << 20)

/* RFC 6928. */
static uint32_t initial_window(uint32_t mss)
{
	return 10 * mss;
}

void congestion_init(struct congestion *congestion, uint32_t mss)
{
	*congestion = (struct congestion){.window = initial_window(mss), .threshold = MOST_WINDOW};
}

/* Section 4.2. */
static void begin_avoidance(struct congestion *congestion, uint32_t mss, uint64_t now_ns)
{
	congestion->epoch_ns = now_ns;
	congestion->last_peak = MAX(congestion->last_peak, congestion->window);
	congestion->reno_window = (float)congestion->window;
	congestion->plateau_s =
		cbrtf((float)(congestion->last_peak - congestion->window) / (float)mss / CUBIC_C);
}

/* Sections 4.3 to 4.5: follow the cubic curve, or Reno where that would be quicker. */
static uint32_t avoidance_growth(struct congestion *congestion, uint32_t acknowledged, uint32_t mss,
				 uint64_t one_trip_ahead_ns)
{
	float window = (float)congestion->window;
	float peak = (float)congestion->last_peak;
	float share = (float)acknowledged / window;
	float time_s = (float)(one_trip_ahead_ns - congestion->epoch_ns) / (float)NS_PER_S -
		       congestion->plateau_s;
	float cubic = CUBIC_C * time_s * time_s * time_s * (float)mss + peak;

	congestion->reno_window +=
		(congestion->reno_window < peak ? RENO_ALPHA : 1) * (float)mss * share;

	float toward_cubic = (MIN(cubic, 1.5f * window) - window) * MIN(share, 1);
	float growth =
		MAX(MAX(toward_cubic, congestion->reno_window - window), 0) + congestion->fraction;
	congestion->fraction = growth - floorf(growth);
	return (uint32_t)growth;
}

void congestion_grow(struct congestion *congestion, uint32_t acknowledged, uint32_t mss,
		     uint32_t rtt_us, uint64_t now_ns)
{
	uint32_t growth;

	if (congestion->window < congestion->threshold) {
		/* By bytes, so that splitting ACKs gains nothing and merging them loses nothing. */
		growth = MIN(MIN(acknowledged, congestion->window),
			     congestion->threshold - congestion->window);
	} else {
		if (congestion->epoch_ns == 0)
			begin_avoidance(congestion, mss, now_ns);
		growth = avoidance_growth(congestion, acknowledged, mss,
					  now_ns + (uint64_t)rtt_us * 1000);
	}
	congestion->window = MIN(congestion->window + growth, MOST_WINDOW);
}

/* Sections 4.6 and 4.7. */
void congestion_on_loss(struct congestion *congestion, uint32_t mss)
{
	float window = (float)congestion->window;
	bool is_shrinking = congestion->window < congestion->last_peak;

	congestion->last_peak = (uint32_t)(is_shrinking ? window * (1 + CUBIC_BETA) / 2 : window);
	congestion->threshold = MAX((uint32_t)(window * CUBIC_BETA), 2 * mss);
	congestion->window = congestion->threshold;
	congestion->epoch_ns = 0;
}

/*
 * Slow start overshoots by up to double, and CUBIC's share of that would still overflow the path
 * and lose the repairs too. So the share is taken of what got through, counting at least half.
 */
void congestion_on_more_loss(struct congestion *congestion, uint32_t lost, uint32_t mss)
{
	uint32_t least = MAX((uint32_t)((float)congestion->last_peak * CUBIC_BETA / 2), 2 * mss);

	if (congestion->window <= least)
		return;
	congestion->window -= MIN((uint32_t)((float)lost * CUBIC_BETA), congestion->window - least);
	congestion->threshold = congestion->window;
}

/* Section 4.8. */
void congestion_on_timeout(struct congestion *congestion, uint32_t mss, bool is_recovering)
{
	if (!is_recovering)
		congestion_on_loss(congestion, mss);
	congestion->window = mss;
	congestion->last_peak = 0;
	congestion->epoch_ns = 0;
}

void congestion_restart(struct congestion *congestion, uint32_t mss)
{
	congestion->window = MIN(congestion->window, initial_window(mss));
	congestion->epoch_ns = 0;
}
