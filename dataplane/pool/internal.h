/* What the files of pool/ share. */
#pragma once

#include <stdatomic.h>

#include "pool/hot.h"
#include "pool/pools.h"

/* Each word stands alone and publishes no other memory. */
#define PEEK(word) atomic_load_explicit(&(word), memory_order_relaxed)
#define POKE(word, value) atomic_store_explicit(&(word), value, memory_order_relaxed)

/* Both states begin with the count of the `struct pools` that hold them. */
struct pool_state {
	unsigned holders;
	atomic_flag is_opening_a_breaker;
	_Atomic uint32_t lateness; /* a bit for each of the latest requests */
	_Atomic uint64_t late_until_ns;

	_Alignas(CACHE_LINE_BYTES) _Atomic uint64_t places; /* see struct places */
	/* When the first in each lcore's part of the queue came; 0 if it is empty. */
	_Alignas(CACHE_LINE_BYTES) _Atomic uint64_t waiting_since_ns[SETTINGS_MAX_LCORES];
};

struct server_state {
	unsigned holders;
	_Atomic uint8_t bars;
	uint8_t logged_bars; /* the control thread's own */
	_Atomic uint64_t trial_at_ns;
	_Atomic uint64_t outcomes; /* see servers.c */
	_Atomic uint64_t failed_at_ns;

	_Alignas(CACHE_LINE_BYTES) _Atomic uint32_t in_flight; /* only for least_requests */
};

struct pool_view {
	struct pool_state *state;
	enum priority lowest, highest; /* among the routes that lead here */
	bool has_even_weights;
	uint8_t heeded_bars;
};

struct server_view {
	struct server_state *state;
	uint64_t identity; /* from its address alone */
};

struct route_view {
	uint64_t identity;
	_Atomic uint64_t shedding; /* see shedding_pack */
};

struct pools {
	const struct policy *policy;
	struct hash_key key;
	struct hot_items *hot;
	struct route_view routes[POLICY_MAX_ROUTES];
	struct pool_view pools[POLICY_MAX_POOLS];
	struct server_view servers[POLICY_MAX_SERVERS];
	uint64_t listed_items[POLICY_MAX_WORDS]; /* hashes of hot items, sorted within each route */
	struct pool_orders orders;
	uint64_t ordered_at_ns;
};

/* One word holds both, so that neither is ever read without the other. */
struct places {
	uint32_t in_flight, queued;
};

#define ONE_IN_FLIGHT UINT64_C(1)
#define ONE_QUEUED (UINT64_C(1) << 32)

static inline struct places places_of(uint64_t word)
{
	return (struct places){(uint32_t)word, (uint32_t)(word >> 32)};
}

static inline uint64_t shedding_pack(uint8_t percent, uint64_t until_ms)
{
	return until_ms << 8 | percent;
}

static inline unsigned shed_percent(const struct pools *pools, uint16_t route, uint64_t now_ns)
{
	uint64_t shedding = PEEK(pools->routes[route].shedding);

	return UNLIKELY(shedding) && now_ns / NS_PER_MS < shedding >> 8 ? shedding & 0xff : 0;
}

#define BAR_BIT(bar) (1u << BAR_##bar)

static inline uint8_t server_bars(const struct pools *pools, uint16_t pool, uint16_t server)
{
	return PEEK(pools->servers[server].state->bars) & pools->pools[pool].heeded_bars;
}

/* servers.c */
/* Of the latest LATENESS_SAMPLES requests; 0 once the last of them is stale. */
#define LATENESS_SAMPLES 10
unsigned servers_count_late(const struct pools *pools, uint16_t pool, uint64_t now_ns);
/* An open breaker, unless it may empty a pool, gives way when no other server is left. */
static inline bool breaker_gives_way(const struct policy_breaker *breaker)
{
	return breaker->most_open_percent < 100;
}

/* question.c */
bool pool_is_slow(const struct pools *pools, uint16_t pool, uint64_t now_ns);
