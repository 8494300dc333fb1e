/*
 * The token buckets of every limit, in one fixed table that all lcores share. Refusals only read
 * it. Spending takes short locks, so that limits are exact.
 */
#pragma once

#include "common/policy.h"

/* Clients can invent keys without end, so the last two kinds have some slots to themselves. */
enum bucket_kind {
	BUCKET_OTHER = 1,
	BUCKET_ITEM,
	BUCKET_ADDRESS, /* also of a whole route */
};

#define BUCKET_KIND_MASK UINT64_C(3)

static inline uint64_t bucket_key(uint64_t fingerprint, enum bucket_kind kind)
{
	return (fingerprint & ~BUCKET_KIND_MASK) | kind;
}

/* One token that a request needs. */
struct bucket_claim {
	uint64_t key; /* from bucket_key */
	const struct policy_limit *limit;
};

struct buckets {
	struct bucket_group *groups;
	uint32_t group_count;
};

/* False when memory is short. */
bool buckets_init(struct buckets *buckets, uint32_t capacity);
void buckets_release(struct buckets *buckets);

/* How many buckets have not refilled, from a sample. Any thread may ask. */
uint64_t buckets_estimate_live(const struct buckets *buckets, uint64_t now_ns);

void buckets_prefetch(const struct buckets *buckets, uint64_t key);

/* Nanoseconds until every claim could be met; 0 if now. Writes nothing. */
uint64_t buckets_check(const struct buckets *buckets, const struct bucket_claim *claims,
		       unsigned count, uint64_t now_ns);

struct bucket_spending {
	uint64_t wait_ns; /* 0: the tokens are spent. Otherwise none is. */
	unsigned skipped; /* claims whose bucket found no slot */
};

/* Takes locks, so check first. At most POLICY_MAX_REQUEST_LIMITS claims. */
struct bucket_spending buckets_spend(struct buckets *buckets, const struct bucket_claim *claims,
				     unsigned count, uint64_t now_ns);
