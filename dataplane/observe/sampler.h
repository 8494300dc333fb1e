/*
 * Picks some of an lcore's requests for `top` and the verdict log. In each short period it takes
 * the first requests of a verdict all, and later ones ever more rarely. So a quiet gateway shows
 * every request, a flood costs a countdown, and the few who are admitted during it are still seen.
 */
#pragma once

#include "admit/admit.h"
#include "common/observing.h"
#include "observe/ring.h"

#define SAMPLER_PERIOD_NS (100 * NS_PER_MS)

/* How many requests an lcore takes before it slows down. The box's lcores share them. */
static inline uint32_t sampler_takes_per_stride(unsigned lcore_count)
{
	return MAX(64 / lcore_count, 8);
}

struct sample_ring {
	struct ring ring;
	struct sample slots[RING_SLOTS];
};

struct sampling_pace {
	uint64_t period_ends_ns;
	uint32_t countdown;
	uint32_t stride; /* one request in this many is taken */
	uint32_t takes_left;
};

/* The paces start zeroed. */
struct sampler {
	struct sampling_pace paces[VERDICT_COUNT];
	uint32_t takes_per_stride;
	uint64_t dice;
	struct counters *counters;
	struct sample_ring *samples; /* NULL if nobody reads them */
};

struct sampled_request {
	const struct judge *judge;
	struct admit_workspace *workspace;
	const struct admit_request *request; /* `http` is NULL if the head was not read */
	uint16_t route;
	enum verdict verdict;
	enum verdict would_be;
};

/* For every request, once. If true, call sampler_take. */
static inline bool sampler_is_due(struct sampler *sampler, enum verdict verdict, uint64_t now_ns)
{
	struct sampling_pace *pace = &sampler->paces[verdict];

	return UNLIKELY(--pace->countdown == 0 || now_ns >= pace->period_ends_ns);
}

void sampler_take(struct sampler *sampler, const struct sampled_request *taken, uint64_t now_ns);
