/*
 * How the backends stand, for the whole box: which servers may have requests, how full and how slow
 * each pool is, what is shed and which items are hot. It knows nothing of packets.
 *
 * A `struct pools` belongs to one policy, and shares what lasts with its predecessor, so lcores on
 * either side of a reload count together. Any thread may call what takes a const one. A pool
 * without a cap, hot items or least_requests is only read for as long as all goes well.
 *
 * This header is for the judge. The proxy also uses places.h, servers.h and balance.h.
 */
#pragma once

#include "common/hash.h"
#include "common/pool_messages.h"
#include "common/succession.h"

struct pools;

/* For the control thread. Each borrows the policy, and returns NULL when memory is short. */
struct pools *pools_create(const struct policy *policy, const struct hash_key *key);
struct pools *pools_succeed(const struct pools *former, const struct succession *succession);
void pools_destroy(struct pools *pools);

/* Replaces all earlier orders. They also hold for the policies that follow. */
void pools_obey(struct pools *pools, const struct pool_orders *orders, uint64_t now_ns);
void pools_report(const struct pools *pools, uint64_t now_ns, struct pool_report *report);
/* Adds what no lcore counts to a sum over lcores. */
void pools_count(const struct pools *pools, uint64_t now_ns, struct counters *total);
/* Logs each server whose state has changed since the last call. */
void pools_log_changes(struct pools *pools);

/* Which of a request's keys the route's pools go by. The others need not be hashed. */
bool pools_need_user(const struct pools *pools, uint16_t route);
bool pools_need_item(const struct pools *pools, uint16_t route);

/* Of a user or a canonical item. Never 0, which stands for one that is absent. */
static inline uint64_t pools_hash(struct span text)
{
	return stable_hash(0, text) | 1;
}

struct pool_question {
	uint16_t route;
	bool is_inquiry; /* from `explain`: nothing is counted, and nothing left to chance */
	uint64_t item;   /* from pools_hash */
	const struct address *client;
	bool may_be_cached; /* so only `shed` applies; see pools_refuse_fetch */
};

enum pool_answer {
	POOL_TAKES,
	POOL_QUEUES, /* spend nothing: the request waits, and is judged again at its turn */
	/* The rest are `overloaded`. */
	POOL_SHEDS_BY_ORDER,
	POOL_HAS_NO_SERVER,
	POOL_SHEDS_AS_SLOW,
	POOL_SHEDS_AS_FILLING,
	POOL_IS_FULL,
};

static inline bool pool_refuses(enum pool_answer answer)
{
	return answer > POOL_QUEUES;
}

/*
 * For a request that no other rule refuses, before anything is spent. Asked twice at the same
 * `now_ns`, by the door and by the connection that it opens, it sheds the same requests.
 */
enum pool_answer pools_ask(const struct pools *pools, const struct pool_question *question,
			   uint64_t now_ns);

/* For a request that may have been cached, and is not. */
bool pools_refuse_fetch(const struct pools *pools, uint16_t pool, uint16_t route, uint64_t now_ns);

/* Says what pools_ask answers, and why. Returns the pool. */
uint16_t pools_explain(const struct pools *pools, const struct pool_question *question,
		       uint64_t now_ns, char *reason, size_t capacity);

/* The route's own pool, or that of its hot items. */
uint16_t pools_choose(const struct pools *pools, uint16_t route, uint64_t item, uint64_t now_ns);
/* For each request that goes to a pool. pools_ask counts those that it refuses. */
void pools_count_item(const struct pools *pools, uint16_t route, uint64_t item, uint64_t now_ns);

/* Whether the pool is slow, or three quarters of its places are taken. */
bool pools_is_busy(const struct pools *pools, uint16_t pool, uint64_t now_ns);
