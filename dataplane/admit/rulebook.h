/* What the judge keeps for the rules of a sale, beside its buckets. */
#pragma once

#include <stdatomic.h>

#include "admit/keyring.h"
#include "common/hash.h"
#include "common/succession.h"

struct rulebook {
	_Atomic int64_t unix_offset_ns;
	struct keyring keyring;
	struct keyring user_keyrings[POLICY_MAX_SERVICES];
	struct hash_key common_key; /* no secret: every box has it */
	struct hash_key nonce_key;
	_Alignas(CACHE_LINE_BYTES) atomic_bool pool_is_busy[POLICY_MAX_POOLS];
};

/* Fills a zeroed rulebook. */
void rulebook_init(struct rulebook *rulebook, const struct policy *policy,
		   const struct hash_key *key);
void rulebook_succeed(struct rulebook *rulebook, const struct rulebook *former,
		      const struct succession *succession, const struct hash_key *key);
