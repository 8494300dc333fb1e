/* The rate of handshakes from each address. All lcores share one, and none takes a lock. */
#pragma once

#include <stdatomic.h>

#include "common/hash.h"
#include "common/policy.h"

struct throttle {
	_Atomic uint64_t *buckets;
	struct hash_key key;
};

enum throttle_answer {
	THROTTLE_WITHIN,
	THROTTLE_OVER,
	THROTTLE_UNKNOWN, /* no bucket is free */
};

bool throttle_init(struct throttle *throttle, const struct hash_key *secret);
void throttle_free(struct throttle *throttle);

/* Takes a token if there is one. A service whose rate changes starts with full buckets. */
enum throttle_answer throttle_take(struct throttle *throttle, const struct policy *policy,
				   const struct policy_service *service,
				   const struct address *client, uint64_t now_ns);
