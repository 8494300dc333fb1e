/* Keeps the judge's Unix time right, since the engine reads no clock. For the control thread. */
#pragma once

#include <stdlib.h>

#include "admit/admit.h"
#include "port/clock.h"

/* The two clocks run at one rate, so only a step parts them. Less than this is our own jitter. */
#define UNIX_TIME_LEAST_STEP_NS 1000000

static inline void unix_time_follow(struct judge *judge)
{
	uint64_t before_ns = clock_now_ns();
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);

	uint64_t after_ns = clock_now_ns();
	int64_t offset_ns = now.tv_sec * (int64_t)NS_PER_S + now.tv_nsec - (int64_t)after_ns;
	if (llabs(offset_ns - judge_unix_offset_ns(judge)) >
	    UNIX_TIME_LEAST_STEP_NS + (int64_t)(after_ns - before_ns))
		judge_set_unix_offset(judge, offset_ns);
}
