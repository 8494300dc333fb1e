#include "controlplane/observe/sketch.h"

#include <math.h>

#include "controlplane/system.h"

void sketch_init(struct sketch *sketch)
{
	uint8_t secret[HASH_SECRET_BYTES];

	arc4random_buf(secret, sizeof(secret));
	hash_key_init(&sketch->hash_key, hash_fastest_kind(), secret);
}

static unsigned find_place(struct summary *summary, uint64_t fingerprint, struct span key)
{
	unsigned place = 0;

	for (unsigned i = 0; i < summary->count; i++) {
		if (summary->fingerprints[i] == fingerprint)
			return i;
		if (summary->ranks[i] < summary->ranks[place])
			place = i;
	}
	if (summary->count < SKETCH_KEYS) {
		place = summary->count++;
		summary->ranks[place] = 0;
	}
	summary->unseen = MAX(summary->unseen, summary->ranks[place]);
	summary->fingerprints[place] = fingerprint;
	summary->tallies[place] = (struct tally){.fingerprint = fingerprint};
	SHORT_TEXT_SET(summary->tallies[place].key, key);
	return place;
}

void sketch_add(struct sketch *sketch, struct span key, uint32_t weight, bool is_refused,
		uint64_t time_ns)
{
	uint64_t second = time_ns / NS_PER_S;
	struct summary *summary = &sketch->summaries[second % SKETCH_SECONDS];

	if (second < summary->second)
		return;
	if (second > summary->second)
		summary->unseen = summary->count = 0;
	summary->unseen = MAX(summary->unseen, weight - 1);
	summary->second = second;

	unsigned place =
		find_place(summary, hash_bytes(&sketch->hash_key, 0, key.data, key.length), key);
	struct tally *tally = &summary->tallies[place];
	summary->ranks[place] += weight;
	tally->requests += weight;
	tally->refused += is_refused ? weight : 0;
	tally->variance += (double)weight * (weight - 1);
}

uint64_t tally_margin(const struct tally *tally)
{
	return (uint64_t)ceil(2 * sqrt(tally->variance));
}

static int by_fingerprint(const void *first, const void *second)
{
	const struct tally *a = first, *b = second;

	return (a->fingerprint > b->fingerprint) - (a->fingerprint < b->fingerprint);
}

static int by_most_requests(const void *first, const void *second)
{
	const struct tally *a = first, *b = second;

	if (a->requests == b->requests)
		return by_fingerprint(a, b);
	return a->requests < b->requests ? 1 : -1;
}

/* Leaves one tally for each key, and returns how many. */
static size_t merge(struct tally *tallies, size_t count)
{
	size_t merged = 0;

	qsort(tallies, count, sizeof(*tallies), by_fingerprint);
	for (size_t i = 0; i < count; i++) {
		if (merged == 0 || tallies[merged - 1].fingerprint != tallies[i].fingerprint) {
			tallies[merged++] = tallies[i];
			continue;
		}
		tallies[merged - 1].requests += tallies[i].requests;
		tallies[merged - 1].refused += tallies[i].refused;
		tallies[merged - 1].variance += tallies[i].variance;
	}
	return merged;
}

unsigned sketch_busiest(const struct sketch *sketch, uint64_t now_ns, struct tally *out,
			unsigned room)
{
	struct tally *all = must_have(calloc((size_t)SKETCH_SECONDS * SKETCH_KEYS, sizeof(*all)));
	size_t count = 0;
	unsigned found = 0;
	double unseen = 0;

	for (unsigned i = 0; i < SKETCH_SECONDS; i++) {
		const struct summary *summary = &sketch->summaries[i];

		if (summary->second + SKETCH_SECONDS <= now_ns / NS_PER_S)
			continue;
		memcpy(all + count, summary->tallies, summary->count * sizeof(*all));
		count += summary->count;
		unseen = MAX(unseen, (double)summary->unseen);
	}
	count = merge(all, count);
	qsort(all, count, sizeof(*all), by_most_requests);
	for (size_t i = 0; i < count && found < room; i++) {
		/* A key seen only before the sampling thinned out is not known exactly. */
		all[i].variance = MAX(all[i].variance, unseen * unseen / 4);
		if (2 * tally_margin(&all[i]) < all[i].requests)
			out[found++] = all[i];
	}
	free(all);
	return found;
}
