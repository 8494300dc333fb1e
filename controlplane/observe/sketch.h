/*
 * The busiest keys of the last few seconds, in fixed memory. Each second has a Space-Saving summary
 * (Metwally, Agrawal and El Abbadi), which keeps every key with over 1/SKETCH_KEYS of its weight.
 * It reads no clock.
 */
#pragma once

#include "common/hash.h"
#include "common/observing.h"

#define SKETCH_SECONDS 10
#define SKETCH_KEYS 256

struct tally {
	uint64_t fingerprint;
	uint64_t requests; /* estimated from the samples, as are the next two */
	uint64_t refused;
	double variance;
	SHORT_TEXT(POLICY_MAX_ITEM_BYTES) key;
};

struct summary {
	uint64_t second;
	unsigned count;
	uint64_t unseen; /* requests of a key that sampling or an eviction may well have hidden */
	uint64_t fingerprints[SKETCH_KEYS];
	uint64_t ranks[SKETCH_KEYS]; /* a key inherits that of the one it evicts */
	struct tally tallies[SKETCH_KEYS];
};

struct sketch {
	struct hash_key hash_key;
	struct summary summaries[SKETCH_SECONDS];
};

/* Over zeroed memory. */
void sketch_init(struct sketch *sketch);
void sketch_add(struct sketch *sketch, struct span key, uint32_t weight, bool is_refused,
		uint64_t time_ns);

/* Two standard deviations of the estimate: 0 if every request was sampled and kept. */
uint64_t tally_margin(const struct tally *tally);

/*
 * The busiest first; returns how many. A key is left out if its margin is half of its count:
 * in a flood, some harmless client is sampled a few times, and each stands for many requests.
 */
unsigned sketch_busiest(const struct sketch *sketch, uint64_t now_ns, struct tally *out,
			unsigned room);
