/* What the files that decide and explain a request share. */
#pragma once

#include "admit/limiter.h"
#include "admit/rulebook.h"
#include "admit/timetable.h"

/* The path, the item, and the two values that a lookup compares, each at its largest. */
#define SCRATCH_BYTES (2 * (POLICY_MAX_HEAD_BYTES + POLICY_MAX_INSPECTED_BODY_BYTES))

struct judge {
	struct hash_key key;
	const struct policy *policy;
	const struct lists *lists;
	struct pools *pools;
	struct buckets buckets;
	struct router router;
	struct limiter limiter;
	struct bucket_changes changes;
	bool has_successor;
	struct rulebook rules;
};

struct admit_workspace {
	struct counters *counters;
	uint64_t tokens_minted;
	struct purse_tally *purse_tally;
	char scratch[SCRATCH_BYTES];
	struct timetable timetables[POLICY_MAX_ROUTES];
};

static inline struct http_scratch workspace_scratch(struct admit_workspace *workspace)
{
	return (struct http_scratch){.bytes = workspace->scratch, .capacity = SCRATCH_BYTES};
}

static inline int64_t judge_unix_ns(const struct judge *judge, uint64_t now_ns)
{
	return (int64_t)now_ns +
	       atomic_load_explicit(&judge->rules.unix_offset_ns, memory_order_relaxed);
}

static inline int64_t judge_unix_s(const struct judge *judge, uint64_t now_ns)
{
	return judge_unix_ns(judge, now_ns) / (int64_t)NS_PER_S;
}

static inline const struct keyring *judge_user_keyring(const struct judge *judge,
						       const struct policy_service *service)
{
	return &judge->rules.user_keyrings[service - judge->policy->services];
}

static inline enum reply_kind judge_blacklist_reply(const struct judge *judge, uint16_t index)
{
	const struct policy_route *route = &judge->policy->routes[index];
	bool can_sell_out = !route->ignores_sold_out && (route->item_sources.count > 0 ||
							 judge->router.patterns[index].has_item);

	return judge->policy->blacklist_action == BLACKLIST_DISGUISE && can_sell_out
		       ? REPLY_DISGUISED
		       : REPLY_BLACKLISTED;
}

static inline void case_refuse(struct admit_case *prepared, enum reply_kind reply)
{
	prepared->ruling.kind = RULING_REFUSE;
	prepared->ruling.reply = reply;
	prepared->bucket_count = 0;
}

static inline uint32_t seconds_rounded_up(uint64_t wait_ns)
{
	return (uint32_t)MIN((wait_ns + NS_PER_S - 1) / NS_PER_S, UINT32_MAX);
}

/* Returns `so_far` if every claim can be met, and spends them if that is an admission. */
static inline struct ruling judge_ask_buckets(struct judge *judge,
					      struct admit_workspace *workspace,
					      const struct bucket_claim *claims, unsigned count,
					      struct ruling so_far, enum admit_mode mode,
					      uint64_t now_ns)
{
	if (count == 0)
		return so_far;

	uint64_t wait_ns = buckets_check(&judge->buckets, claims, count, now_ns);
	if (wait_ns == 0 && mode == ADMIT_SPEND && so_far.kind == RULING_ADMIT) {
		struct bucket_spending spending =
			buckets_spend(&judge->buckets, claims, count, now_ns);

		wait_ns = spending.wait_ns;
		COUNTER_ADD(workspace->counters->events[EVENT_LIMITS_SKIPPED], spending.skipped);
	}
	if (wait_ns == 0)
		return so_far;
	return (struct ruling){
		.kind = RULING_REFUSE,
		.reply = REPLY_RATE_LIMITED,
		.retry_after_s = seconds_rounded_up(wait_ns),
		.route = so_far.route,
	};
}
