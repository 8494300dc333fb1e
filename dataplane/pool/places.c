#include "pool/places.h"

#include "pool/internal.h"

static _Atomic uint64_t *word_of(const struct pools *pools, uint16_t pool)
{
	return &pools->pools[pool].state->places;
}

/* A reload may have lifted the cap while some still wait. */
static uint32_t cap_of(const struct pools *pools, uint16_t pool)
{
	return pools->policy->pools[pool].most_in_flight ?: UINT32_MAX;
}

bool places_take(const struct pools *pools, uint16_t pool)
{
	_Atomic uint64_t *word = word_of(pools, pool);
	uint64_t seen = PEEK(*word);

	while (places_of(seen).in_flight + places_of(seen).queued < cap_of(pools, pool))
		if (atomic_compare_exchange_weak(word, &seen, seen + ONE_IN_FLIGHT))
			return true;
	return false;
}

void places_take_regardless(const struct pools *pools, uint16_t pool)
{
	*word_of(pools, pool) += ONE_IN_FLIGHT;
}

void places_give_back(const struct pools *pools, uint16_t pool)
{
	*word_of(pools, pool) -= ONE_IN_FLIGHT;
}

bool places_are_all_taken(const struct pools *pools, uint16_t pool)
{
	return places_of(PEEK(*word_of(pools, pool))).in_flight >= cap_of(pools, pool);
}

bool places_join_queue(const struct pools *pools, uint16_t pool, uint32_t extra)
{
	_Atomic uint64_t *word = word_of(pools, pool);
	uint64_t seen = PEEK(*word);

	while (places_of(seen).queued < pools->policy->pools[pool].queue_length + extra)
		if (atomic_compare_exchange_weak(word, &seen, seen + ONE_QUEUED))
			return true;
	return false;
}

void places_leave_queue(const struct pools *pools, uint16_t pool)
{
	*word_of(pools, pool) -= ONE_QUEUED;
}

void places_announce_first(const struct pools *pools, uint16_t pool, uint8_t lcore,
			   uint64_t since_ns)
{
	POKE(pools->pools[pool].state->waiting_since_ns[lcore], since_ns);
}

/* An lcore that has lost its CPU thus keeps one place idle, and no more. */
static uint32_t count_older(const struct pool_state *state, uint8_t lcore, uint8_t lcore_count)
{
	uint64_t own_ns = PEEK(state->waiting_since_ns[lcore]);
	uint32_t older = 0;

	for (uint8_t other = 0; other < lcore_count; other++) {
		uint64_t since_ns = PEEK(state->waiting_since_ns[other]);

		older += since_ns != 0 && since_ns < own_ns;
	}
	return older;
}

bool places_take_turn(const struct pools *pools, uint16_t pool, uint8_t lcore, uint8_t lcore_count)
{
	struct pool_state *state = pools->pools[pool].state;
	uint64_t seen = PEEK(state->places);

	if (places_of(seen).in_flight >= cap_of(pools, pool))
		return false;

	uint32_t older = count_older(state, lcore, lcore_count);
	while (places_of(seen).in_flight + older < cap_of(pools, pool))
		if (atomic_compare_exchange_weak(&state->places, &seen, seen + ONE_IN_FLIGHT))
			return true;
	return false;
}
