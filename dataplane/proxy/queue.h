/*
 * One lcore's requests that wait for a place in a pool.
 *
 * A request waits before it is admitted, and is judged again at its turn. So one that waits in vain
 * has spent nothing, and one whose item has sold out meanwhile never reaches the backend. Only a
 * request that was admitted without a place, as when another lcore took the last, waits afterwards.
 */
#pragma once

#include <sys/queue.h>

#include "common/succession.h"

struct proxy;
struct session;

/* A part of the exchange. */
struct waiter {
	TAILQ_ENTRY(waiter) link;
	uint64_t since_ns;
	uint16_t pool; /* always of the policy in force, or INDEX_GONE */
	bool is_waiting;
	bool is_admitted;
	bool has_turn;       /* the judge need not ask its pool */
	bool is_turned_away; /* it is `overloaded`, unless the judge finds something else */
};

TAILQ_HEAD(waiter_list, waiter);

/* The place that has been taken for the session that is being stepped, until that claims it. */
struct turn {
	struct session *session; /* or NULL */
	uint16_t pool;
};

struct queues {
	uint32_t waiter_count;
	struct turn turn;
	struct waiter_list by_pool[POLICY_MAX_POOLS];
	struct waiter_list of_removed_pools;
};

static inline bool waiter_awaits_verdict(const struct waiter *waiter)
{
	return waiter->is_waiting && !waiter->is_admitted;
}

void queues_init(struct queues *queues);
void queues_switch_policy(struct proxy *proxy, const struct succession *succession);
/* Steps those whose turn has come, or whose time is up. */
void queues_serve(struct proxy *proxy);
uint64_t queues_next_deadline(const struct proxy *proxy);

/* The first three return true, for a step to return in turn. */
bool queue_await_verdict(struct proxy *proxy, struct session *session);
bool queue_await_place(struct proxy *proxy, struct session *session);
bool queue_turn_away(struct proxy *proxy, struct session *session);
void queue_leave(struct proxy *proxy, struct session *session);
