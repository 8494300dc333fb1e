/* What the box learns about servers: from requests, for the breakers, and from health checks. */
#pragma once

#include "pool/pools.h"

/* Whether the pool has a server to offer. */
bool servers_can_take_one(const struct pools *pools, uint16_t pool, uint64_t now_ns);

/* Returns true if this outcome opened the server's breaker. */
bool servers_note_outcome(const struct pools *pools, uint16_t pool, uint16_t server, bool failed,
			  uint64_t now_ns);

enum trial_result {
	TRIAL_PASSED,
	TRIAL_FAILED,
	TRIAL_ABANDONED, /* says nothing of the server, so the next request is a trial too */
};

void servers_end_trial(const struct pools *pools, uint16_t pool, uint16_t server,
		       enum trial_result result, uint64_t now_ns);

/* Once for each request: when its reply begins, or as soon as that is overdue. */
void servers_note_pace(const struct pools *pools, uint16_t pool, bool is_late, uint64_t now_ns);

/* For least_requests. */
void servers_add_in_flight(const struct pools *pools, uint16_t server, int change);

bool servers_is_healthy(const struct pools *pools, uint16_t server);
void servers_set_healthy(const struct pools *pools, uint16_t server, bool is_healthy);
