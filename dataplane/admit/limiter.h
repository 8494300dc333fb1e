/* Works out which buckets a request draws on. A limiter is read-only once made. */
#pragma once

#include "admit/router.h"
#include "common/succession.h"

struct limiter {
	/* Not indexes: a bucket's key outlives edits to other rules. */
	uint64_t limit_identities[POLICY_MAX_LIMITS];
	uint16_t limit_marks[POLICY_MAX_LIMITS];
	uint64_t limits_made; /* since start */
	uint64_t route_identities[POLICY_MAX_ROUTES];
	/* Whether a request can give two values for a key of the route's or its service's limits.
	 */
	bool keys_can_clash[POLICY_MAX_ROUTES];
	bool counts_users[POLICY_MAX_ROUTES]; /* `user` is a part of such a key */
};

void limiter_init(struct limiter *limiter, const struct policy *policy, const struct hash_key *key);
/* The same for a policy that follows another, whose surviving limits keep their buckets. */
void limiter_succeed(struct limiter *limiter, const struct limiter *former,
		     const struct succession *succession, const struct hash_key *key);

enum claims_outcome {
	CLAIMS_COMPLETE,
	CLAIMS_AWAIT_BODY, /* those made so far hold whatever the body says */
	CLAIMS_INVALID,
};

/* Fills the buckets of a case that has been routed. */
enum claims_outcome limiter_claim(const struct limiter *limiter, const struct lists *lists,
				  const struct key_reader *reader, struct admit_case *prepared);
/* Adds the claim of one limit, dry or not, if it applies. */
enum claims_outcome limiter_claim_one(const struct limiter *limiter, const struct lists *lists,
				      const struct key_reader *reader, unsigned limit,
				      struct admit_case *prepared);
