/*
 * What a request shares with others, in order: its client's limits, the lottery, the limits of its
 * item and route, the stock window and the pool. An admission spends all of them and its token, or
 * none. Each step returns the ruling that it is given unless it has an objection.
 */
#pragma once

#include "admit/judge.h"

struct ruling budgets_check_with_rules(struct judge *judge, const struct admit_case *prepared,
				       struct ruling so_far, uint64_t now_ns);

/* All but the pool. Writes nothing. */
static inline struct ruling budgets_check(struct judge *judge, const struct admit_case *prepared,
					  struct ruling so_far, uint64_t now_ns)
{
	if (prepared->has_rules)
		return budgets_check_with_rules(judge, prepared, so_far, now_ns);
	return judge_ask_buckets(judge, NULL, prepared->buckets, prepared->bucket_count, so_far,
				 ADMIT_CHECK, now_ns);
}

/* False if the request will not take a place in a pool. */
bool budgets_word_pool_question(const struct judge *judge, struct admit_workspace *workspace,
				const struct admit_case *prepared, struct pool_question *question);

/* These two are for an admission, and the second for one that need not wait. */
struct ruling budgets_ask_pool(const struct judge *judge, struct admit_workspace *workspace,
			       const struct admit_case *prepared, struct ruling admission,
			       enum admit_mode mode, uint64_t now_ns);
struct ruling budgets_spend(struct judge *judge, struct admit_workspace *workspace,
			    const struct admit_case *prepared, struct ruling admission,
			    uint64_t now_ns);

static inline bool may_spend(struct ruling ruling, enum admit_mode mode)
{
	return mode == ADMIT_SPEND && ruling.kind == RULING_ADMIT && !ruling.must_wait;
}
