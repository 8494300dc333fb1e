/* What the two processes say about pools: the operator's orders, and how the pools stand. */
#pragma once

#include "common/policy.h"

#define SHED_ALL_PERCENT 100
#define SHED_MOST_DURATION_MS (UINT64_C(1) << 47)

/*
 * Everything that `drain` and `shed` have in force. It names no index, so it keeps its meaning
 * when the policy is replaced.
 */
struct pool_orders {
	uint16_t drained_count, shed_count;
	struct socket_address drained[POLICY_MAX_SERVERS];
	struct shed_order {
		uint64_t route;       /* from policy_route_identity */
		uint64_t duration_ms; /* from now; 0 for good */
		uint8_t percent;
	} shed[POLICY_MAX_ROUTES];
};

/* Why a server gets no requests. The first that applies names its state. */
#define SERVER_BARS(X)            \
	X(DRAINED, "drained")     \
	X(UNHEALTHY, "unhealthy") \
	X(BREAKER_OPEN, "breaker_open")

enum server_bar {
#define X(id, name) BAR_##id,
	SERVER_BARS(X)
#undef X
	BAR_COUNT
};

struct pool_report {
	struct pool_levels {
		uint32_t in_flight, queued; /* 0 without a cap */
		uint8_t is_slow, is_busy;
	} pools[POLICY_MAX_POOLS];
	uint8_t server_bars[POLICY_MAX_SERVERS]; /* a bit for each enum server_bar */
	uint8_t shed_percent[POLICY_MAX_ROUTES];
};

/* The same on every box and in every run. Only for what clients cannot gain by foreseeing. */
uint64_t stable_hash(uint64_t seed, struct span text);

uint64_t route_identity(struct span service_name, struct span route_name);
uint64_t policy_route_identity(const struct policy *policy, const struct policy_service *service,
			       uint16_t route);

/* "up", or the name of the first bar. */
const char *server_state_name(uint8_t bars);
