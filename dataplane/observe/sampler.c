#include "observe/sampler.h"

#include <math.h>

#include "admit/explain.h"

#define STRIDE_GROWTH 4
#define LONGEST_STRIDE (1u << 20)

/* Above 0, and at most 1. */
static double roll(struct sampler *sampler)
{
	uint64_t word = sampler->dice += HASH_SCATTER;

	word = (word ^ word >> 32) * HASH_SCATTER;
	word = (word ^ word >> 32) * HASH_SCATTER;
	return (double)((word >> 11) + 1) * 0x1p-53;
}

/*
 * Geometric gaps give each request the same chance whatever came before it. No rhythm in the
 * traffic can hide a client, and a period can end in mid-gap without bias.
 */
static uint32_t draw_gap(struct sampler *sampler, uint32_t stride)
{
	return stride == 1 ? 1 : 1 + (uint32_t)(log(roll(sampler)) / log1p(-1.0 / stride));
}

/* Returns how many requests this one stands for. */
static uint32_t advance(struct sampler *sampler, struct sampling_pace *pace, uint64_t now_ns)
{
	if (now_ns >= pace->period_ends_ns)
		*pace = (struct sampling_pace){now_ns + SAMPLER_PERIOD_NS, .stride = 1,
					       .takes_left = sampler->takes_per_stride};

	uint32_t weight = pace->stride;
	if (--pace->takes_left == 0) {
		pace->stride = MIN(pace->stride * STRIDE_GROWTH, LONGEST_STRIDE);
		pace->takes_left = sampler->takes_per_stride;
	}
	pace->countdown = draw_gap(sampler, pace->stride);
	return weight;
}

OUT_OF_LINE void sampler_take(struct sampler *sampler, const struct sampled_request *taken,
			      uint64_t now_ns)
{
	const struct http_request *http = taken->request->http;
	uint32_t weight = advance(sampler, &sampler->paces[taken->verdict], now_ns);

	if (!sampler->samples)
		return;

	int slot = ring_slot_to_write(&sampler->samples->ring);
	if (slot == RING_NO_SLOT) {
		count_event(sampler->counters, EVENT_SAMPLES_LOST);
		return;
	}

	struct sample *sample = &sampler->samples->slots[slot];
	sample->time_ns = now_ns;
	sample->weight = weight;
	admit_identify(taken->judge, taken->workspace, taken->request, taken->route,
		       &sample->decision);
	sample->decision.verdict = taken->verdict;
	sample->decision.would_be = taken->would_be;
	SHORT_TEXT_SET(sample->method, http ? http->method : SPAN(""));
	SHORT_TEXT_SET(sample->path, http ? http->path : SPAN(""));
	ring_finish_writing(&sampler->samples->ring);
}
