/* What the judge keeps for the rules of a sale, beside its buckets. */
#pragma once

#include <stdatomic.h>

#include "admit/keyring.h"
#include "admit/ledger.h"
#include "common/hash.h"
#include "common/succession.h"

/* They pass from judge to judge. Each gets its table with the first policy that needs it. */
struct ledgers {
	uint32_t bucket_capacity; /* which sizes them too */
	struct ledger tokens;     /* by Unix time */
	struct ledger stock_windows;
	struct ledger strikes;
	struct purses *purses;
};

struct rulebook {
	bool governs[POLICY_MAX_ROUTES]; /* the route or its service has one of these rules */
	bool asks_stock_first[POLICY_MAX_ROUTES]; /* none of them outranks a sold-out item */
	uint64_t edition;                         /* from 1, and one more for each policy */
	_Atomic int64_t unix_offset_ns;
	struct ledgers *ledgers;
	struct keyring keyring;
	struct keyring user_keyrings[POLICY_MAX_SERVICES];
	struct hash_key lottery_keys[POLICY_MAX_ROUTES]; /* alike on boxes that share the secret */
	struct hash_key nonce_key;
};

/* Both fill a zeroed rulebook, and return false when memory is short. */
bool rulebook_init(struct rulebook *rulebook, const struct policy *policy, uint32_t bucket_capacity,
		   const struct hash_key *key);
/* It takes over the ledgers only if it succeeds. */
bool rulebook_succeed(struct rulebook *rulebook, const struct rulebook *former,
		      const struct succession *succession, const struct hash_key *key);
/* For one without a successor. */
void rulebook_release(struct rulebook *rulebook);
