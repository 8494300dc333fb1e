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

/* A key also bears its limit's mark, by which a reload finds the buckets to convert. */
#define BUCKET_MARKS (2 * POLICY_MAX_LIMITS)
#define BUCKET_MARK_SHIFT 2

static inline uint64_t bucket_key_marked(uint64_t key, uint16_t mark)
{
	return (key & ~((uint64_t)(BUCKET_MARKS - 1) << BUCKET_MARK_SHIFT)) |
	       (uint64_t)mark << BUCKET_MARK_SHIFT;
}

/* One token that a request needs. */
struct bucket_claim {
	uint64_t key; /* from bucket_key */
	const struct policy_limit *limit;
};

/* The limits whose rate or burst a reload changes, by mark. The others' are NULL. */
struct bucket_changes {
	struct {
		const struct policy_limit *from, *to;
	} by_mark[BUCKET_MARKS];
	_Atomic uint32_t next_group; /* to convert */
};

/* One policy's view of the table. */
struct buckets {
	struct bucket_group *groups;
	uint32_t group_count;
	uint8_t epoch;                  /* of the groups that count in this policy's terms */
	struct bucket_changes *changes; /* for the others, if there can be any */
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

/* For a copy of the view in force. Until a group is converted, its former limits hold there. */
void buckets_begin_conversion(struct buckets *buckets, struct bucket_changes *changes);
/*
 * Once no thread uses the former view, any may call this. A bucket keeps its tokens, up to the new
 * burst. False when no group is left to take.
 */
bool buckets_convert_some(struct buckets *buckets, uint64_t now_ns);
