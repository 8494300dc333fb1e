/* Makes the pools of a policy, gives them the operator's orders, and reports on them. */
#include <stdlib.h>

#include "common/log.h"
#include "common/memory.h"
#include "pool/internal.h"

#define FOR_GOOD_MS (UINT64_MAX >> 8)

/* `inherited` is NULL for a newcomer. */
static void *hold(void *inherited, size_t bytes)
{
	unsigned *holders = inherited;

	if (!holders && (holders = aligned_alloc(CACHE_LINE_BYTES, bytes)))
		memset(holders, 0, bytes);
	if (holders)
		++*holders;
	return holders;
}

static void let_go(void *state)
{
	unsigned *holders = state;

	if (holders && --*holders == 0)
		free(state);
}

static bool hold_states(struct pools *pools, const struct pools *former,
			const struct succession *succession)
{
	bool held = (pools->hot = hold(former ? former->hot : NULL, sizeof(*pools->hot)));

	for (uint16_t i = 0; i < pools->policy->pool_count; i++) {
		uint16_t was = former ? succession->pools.former_index[i] : INDEX_GONE;

		pools->pools[i].state = hold(was == INDEX_GONE ? NULL : former->pools[was].state,
					     sizeof(struct pool_state));
		held &= pools->pools[i].state != NULL;
	}
	for (uint16_t i = 0; i < pools->policy->server_count; i++) {
		uint16_t was = former ? succession->servers.former_index[i] : INDEX_GONE;

		pools->servers[i].state =
			hold(was == INDEX_GONE ? NULL : former->servers[was].state,
			     sizeof(struct server_state));
		held &= pools->servers[i].state != NULL;
	}
	return held;
}

static void view_pool(struct pools *pools, uint16_t index)
{
	const struct policy *policy = pools->policy;
	const struct policy_pool *pool = &policy->pools[index];
	struct pool_view *view = &pools->pools[index];

	view->lowest = PRIORITY_HIGH;
	view->highest = PRIORITY_LOW;
	view->has_even_weights = true;
	view->heeded_bars = BAR_BIT(DRAINED) | (pool->health.is_checked ? BAR_BIT(UNHEALTHY) : 0) |
			    (pool->breaker.requests ? BAR_BIT(BREAKER_OPEN) : 0);
	FOR_EACH_SERVER (server, pool->servers) {
		const struct socket_address *at = &policy->servers[server];

		pools->servers[server].identity = stable_hash(
			at->port, (struct span){(const char *)&at->address, sizeof(at->address)});
		view->has_even_weights &=
			policy->weights[server] == policy->weights[pool->servers.first];
	}
}

static void note_priority(struct pool_view *view, enum priority priority)
{
	view->lowest = MIN(view->lowest, priority);
	view->highest = MAX(view->highest, priority);
}

static void view_route(struct pools *pools, const struct policy_service *service, uint16_t index)
{
	const struct policy *policy = pools->policy;
	const struct policy_route *route = &policy->routes[index];
	struct policy_range items = route->hot.items;

	pools->routes[index].identity = policy_route_identity(policy, service, index);
	note_priority(&pools->pools[route->pool], route->priority);
	if (policy_has_hot_items(&route->hot))
		note_priority(&pools->pools[route->hot.pool], route->priority);
	for (unsigned i = items.first; i < items.first + items.count; i++)
		pools->listed_items[i] = pools_hash(policy_span(policy, policy->words[i]));
	qsort(pools->listed_items + items.first, items.count, sizeof(uint64_t), hot_compare_items);
}

static struct pools *create(const struct policy *policy, const struct pools *former,
			    const struct succession *succession)
{
	struct pools *pools = table_allocate(1, sizeof(*pools));

	if (!pools)
		return NULL;
	pools->policy = policy;
	if (!hold_states(pools, former, succession)) {
		pools_destroy(pools);
		return NULL;
	}
	for (uint16_t i = 0; i < policy->pool_count; i++)
		view_pool(pools, i);
	for (uint16_t s = 0; s < policy->service_count; s++) {
		const struct policy_service *service = &policy->services[s];

		for (uint16_t r = service->routes.first; r <= policy_unmatched_route(service); r++)
			view_route(pools, service, r);
	}
	return pools;
}

struct pools *pools_create(const struct policy *policy, const struct hash_key *key)
{
	struct pools *pools = create(policy, NULL, NULL);

	if (pools)
		hash_key_derive(&pools->key, key, "pools");
	return pools;
}

struct pools *pools_succeed(const struct pools *former, const struct succession *succession)
{
	struct pools *pools = create(succession->policy, former, succession);

	if (!pools)
		return NULL;
	pools->key = former->key;
	/* A check or a breaker that comes back must not find what it left long ago. */
	for (uint16_t i = 0; i < former->policy->pool_count; i++)
		FOR_EACH_SERVER (server, former->policy->pools[i].servers)
			former->servers[server].state->bars &= former->pools[i].heeded_bars;
	pools_obey(pools, &former->orders, former->ordered_at_ns);
	return pools;
}

void pools_destroy(struct pools *pools)
{
	if (!pools)
		return;
	/* Not by the policy's counts: it may be gone already. */
	for (unsigned i = 0; i < POLICY_MAX_POOLS; i++)
		let_go(pools->pools[i].state);
	for (unsigned i = 0; i < POLICY_MAX_SERVERS; i++)
		let_go(pools->servers[i].state);
	let_go(pools->hot);
	table_free(pools);
}

static bool is_drained(const struct pool_orders *orders, const struct socket_address *server)
{
	for (unsigned i = 0; i < orders->drained_count; i++)
		if (socket_address_equal(&orders->drained[i], server))
			return true;
	return false;
}

static uint64_t shedding_of(const struct pool_orders *orders, uint64_t route, uint64_t now_ms)
{
	for (unsigned i = 0; i < orders->shed_count; i++) {
		const struct shed_order *order = &orders->shed[i];

		if (order->route == route)
			return shedding_pack(order->percent, order->duration_ms
								     ? now_ms + order->duration_ms
								     : FOR_GOOD_MS);
	}
	return 0;
}

void pools_obey(struct pools *pools, const struct pool_orders *orders, uint64_t now_ns)
{
	const struct policy *policy = pools->policy;

	pools->orders = *orders;
	pools->ordered_at_ns = now_ns;
	for (uint16_t i = 0; i < policy->server_count; i++) {
		if (is_drained(orders, &policy->servers[i]))
			pools->servers[i].state->bars |= BAR_BIT(DRAINED);
		else
			pools->servers[i].state->bars &= ~BAR_BIT(DRAINED);
	}
	for (uint16_t i = 0; i < policy->route_count; i++)
		POKE(pools->routes[i].shedding,
		     shedding_of(orders, pools->routes[i].identity, now_ns / NS_PER_MS));
}

void pools_report(const struct pools *pools, uint64_t now_ns, struct pool_report *report)
{
	const struct policy *policy = pools->policy;

	memset(report, 0, sizeof(*report));
	for (uint16_t i = 0; i < policy->pool_count; i++) {
		struct places places = places_of(PEEK(pools->pools[i].state->places));

		report->pools[i].in_flight = places.in_flight;
		report->pools[i].queued = places.queued;
		report->pools[i].is_slow = pool_is_slow(pools, i, now_ns);
		report->pools[i].is_busy = pools_is_busy(pools, i, now_ns);
		FOR_EACH_SERVER (server, policy->pools[i].servers)
			report->server_bars[server] = server_bars(pools, i, server);
	}
	for (uint16_t i = 0; i < policy->route_count; i++)
		report->shed_percent[i] = (uint8_t)shed_percent(pools, i, now_ns);
}

void pools_count(const struct pools *pools, uint64_t now_ns, struct counters *total)
{
	pools_report(pools, now_ns, &total->pools);
	total->gauges[GAUGE_HOT_ITEMS] = hot_count(pools->hot, now_ns);
	total->events[EVENT_HOT_ITEMS_MISSED] = PEEK(pools->hot->missed);
}

void pools_log_changes(struct pools *pools)
{
	const struct policy *policy = pools->policy;
	char address[ADDRESS_TEXT_BYTES];

	for (uint16_t i = 0; i < policy->pool_count; i++) {
		struct span name = policy_span(policy, policy->pools[i].name);

		FOR_EACH_SERVER (server, policy->pools[i].servers) {
			struct server_state *state = pools->servers[server].state;
			uint8_t bars = server_bars(pools, i, server);

			if (server_state_name(bars) != server_state_name(state->logged_bars))
				log_info("server %s of pool %.*s is now %s",
					 socket_address_format(&policy->servers[server], address),
					 (int)name.length, name.data, server_state_name(bars));
			state->logged_bars = bars;
		}
	}
}
