/* What the judge asks: which pool a request is for, and whether that pool will have it. */
#include <stdio.h>
#include <stdlib.h>

#include "pool/internal.h"
#include "pool/servers.h"

#define LATE_WHEN_SLOW (LATENESS_SAMPLES / 2)
#define LATE_WHEN_STALLED (LATENESS_SAMPLES - 1)

static bool balances_by(const struct pools *pools, uint16_t index, enum balance balance)
{
	const struct policy *policy = pools->policy;
	const struct policy_route *route = &policy->routes[index];

	return policy->pools[route->pool].balance == balance ||
	       (policy_has_hot_items(&route->hot) &&
		policy->pools[route->hot.pool].balance == balance);
}

bool pools_need_user(const struct pools *pools, uint16_t route)
{
	return balances_by(pools, route, BALANCE_HASH_USER);
}

bool pools_need_item(const struct pools *pools, uint16_t route)
{
	return policy_has_hot_items(&pools->policy->routes[route].hot) ||
	       balances_by(pools, route, BALANCE_HASH_ITEM);
}

static uint64_t hot_key(const struct pools *pools, uint16_t route, uint64_t item)
{
	return hash_pair(&pools->key, pools->routes[route].identity, item);
}

OUT_OF_LINE static bool is_hot(const struct pools *pools, uint16_t route, uint64_t item,
			       uint64_t now_ns)
{
	const struct policy_hot *hot = &pools->policy->routes[route].hot;

	return bsearch(&item, pools->listed_items + hot->items.first, hot->items.count,
		       sizeof(item), hot_compare_items) ||
	       (hot->per_second && hot_holds(pools->hot, hot_key(pools, route, item), now_ns));
}

uint16_t pools_choose(const struct pools *pools, uint16_t route, uint64_t item, uint64_t now_ns)
{
	const struct policy_route *rule = &pools->policy->routes[route];

	if (UNLIKELY(policy_has_hot_items(&rule->hot)) && is_hot(pools, route, item, now_ns))
		return rule->hot.pool;
	return rule->pool;
}

void pools_count_item(const struct pools *pools, uint16_t route, uint64_t item, uint64_t now_ns)
{
	const struct policy_hot *hot = &pools->policy->routes[route].hot;

	if (UNLIKELY(hot->per_second) && item)
		hot_note_request(pools->hot, hot, hot_key(pools, route, item), now_ns);
}

/* Each priority leaves a quarter of the places to every higher one. */
static uint32_t places_for(const struct policy_pool *pool, unsigned steps_below_highest)
{
	return MAX(1, pool->most_in_flight * (4 - steps_below_highest) / 4);
}

bool pool_is_slow(const struct pools *pools, uint16_t pool, uint64_t now_ns)
{
	return servers_count_late(pools, pool, now_ns) >= LATE_WHEN_SLOW;
}

bool pools_is_busy(const struct pools *pools, uint16_t pool, uint64_t now_ns)
{
	const struct policy_pool *rule = &pools->policy->pools[pool];

	return pool_is_slow(pools, pool, now_ns) ||
	       (rule->most_in_flight &&
		places_of(PEEK(pools->pools[pool].state->places)).in_flight >= places_for(rule, 1));
}

static bool is_shed_by_order(const struct pools *pools, const struct pool_question *question,
			     uint64_t now_ns)
{
	unsigned percent = shed_percent(pools, question->route, now_ns);

	if (LIKELY(percent == 0))
		return false;
	if (question->is_inquiry)
		return percent == SHED_ALL_PERCENT;

	uint64_t client = question->client->halves[0] * HASH_SCATTER ^ question->client->halves[1];
	return hash_reduce(hash_pair(&pools->key, now_ns, client), SHED_ALL_PERCENT) < percent;
}

static enum pool_answer ask_pool(const struct pools *pools, uint16_t pool, enum priority priority,
				 uint64_t now_ns)
{
	const struct policy_pool *rule = &pools->policy->pools[pool];
	const struct pool_view *view = &pools->pools[pool];
	unsigned steps = view->highest - priority;

	if (UNLIKELY(!servers_can_take_one(pools, pool, now_ns)))
		return POOL_HAS_NO_SERVER;
	if (steps > 0 && servers_count_late(pools, pool, now_ns) >=
				 (priority == view->lowest ? LATE_WHEN_SLOW : LATE_WHEN_STALLED))
		return POOL_SHEDS_AS_SLOW;
	if (rule->most_in_flight == 0)
		return POOL_TAKES;

	struct places places = places_of(PEEK(view->state->places));
	if (places.in_flight + places.queued < places_for(rule, steps))
		return POOL_TAKES;
	if (steps > 0)
		return POOL_SHEDS_AS_FILLING;
	return places.queued < rule->queue_length ? POOL_QUEUES : POOL_IS_FULL;
}

enum pool_answer pools_ask(const struct pools *pools, const struct pool_question *question,
			   uint64_t now_ns)
{
	uint16_t route = question->route;

	if (is_shed_by_order(pools, question, now_ns))
		return POOL_SHEDS_BY_ORDER;
	if (question->may_be_cached)
		return POOL_TAKES;

	enum pool_answer answer =
		ask_pool(pools, pools_choose(pools, route, question->item, now_ns),
			 pools->policy->routes[route].priority, now_ns);
	/* Or an item that jams its pool would never reach the rate that moves it out. */
	if (pool_refuses(answer) && !question->is_inquiry)
		pools_count_item(pools, route, question->item, now_ns);
	return answer;
}

bool pools_refuse_fetch(const struct pools *pools, uint16_t pool, uint16_t route, uint64_t now_ns)
{
	return pool_refuses(ask_pool(pools, pool, pools->policy->routes[route].priority, now_ns));
}

uint16_t pools_explain(const struct pools *pools, const struct pool_question *question,
		       uint64_t now_ns, char *reason, size_t capacity)
{
	static const char *const findings[] = {
		[POOL_TAKES] = "has room",
		[POOL_QUEUES] = "is full, so the request would wait in its queue",
		[POOL_SHEDS_BY_ORDER] = "would not get the request",
		[POOL_HAS_NO_SERVER] = "has no server that is up",
		[POOL_SHEDS_AS_SLOW] = "is slow, and sheds this priority",
		[POOL_SHEDS_AS_FILLING] = "keeps its last places for a higher priority",
		[POOL_IS_FULL] = "is full, and has no room in its queue",
	};
	const struct policy *policy = pools->policy;
	uint16_t pool = pools_choose(pools, question->route, question->item, now_ns);
	const struct policy_pool *rule = &policy->pools[pool];
	struct places places = places_of(PEEK(pools->pools[pool].state->places));
	unsigned percent = shed_percent(pools, question->route, now_ns);
	enum pool_answer answer = pools_ask(pools, question, now_ns);
	char load[64] = "", order[64] = "";

	if (rule->most_in_flight)
		snprintf(load, sizeof(load), " (%u of %u in flight, %u of %u queued)",
			 places.in_flight, rule->most_in_flight, places.queued, rule->queue_length);
	if (percent)
		snprintf(order, sizeof(order), "; `shed` refuses %u%% of the route's requests",
			 percent);
	snprintf(reason, capacity, "%spool %.*s %s%s%s",
		 pool != policy->routes[question->route].pool ? "the item is hot; " : "",
		 (int)rule->name.length, policy_span(policy, rule->name).data,
		 question->may_be_cached && answer == POOL_TAKES
			 ? "is asked only if the page is not cached"
			 : findings[answer],
		 load, order);
	return pool;
}
