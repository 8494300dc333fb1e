#include "pool/validate.h"

static bool within(uint64_t value, uint64_t least, uint64_t most)
{
	return value >= least && value <= most;
}

static bool valid_text(const struct policy *policy, struct policy_text text, uint32_t most)
{
	return text.length <= most && (uint64_t)text.offset + text.length <= policy->text_length;
}

static bool valid_pool(const struct policy *policy, const struct policy_pool *pool)
{
	const struct policy_health *health = &pool->health;

	return pool->balance < BALANCE_COUNT && pool->most_in_flight <= POLICY_MAX_IN_FLIGHT &&
	       pool->queue_length <= POLICY_MAX_IN_FLIGHT && pool->slow_ms > 0 &&
	       pool->breaker.requests <= POLICY_MAX_BREAKER_REQUESTS &&
	       valid_text(policy, health->path, POLICY_MAX_HEALTH_PATH_BYTES) &&
	       valid_text(policy, health->host, POLICY_MAX_HEALTH_HOST_BYTES) &&
	       health->interval_ms > 0;
}

static bool valid_route(const struct policy *policy, const struct policy_route *route)
{
	const struct policy_hot *hot = &route->hot;

	return route->priority >= PRIORITY_LOW && route->priority <= PRIORITY_HIGH &&
	       hot->pool < policy->pool_count && hot->per_second <= POLICY_MAX_HOT_RATE &&
	       hot->items.first + hot->items.count <= policy->word_count;
}

bool pools_are_valid(const struct policy *policy)
{
	unsigned servers = 0;
	bool valid = true;

	/* Every server is in exactly one pool. */
	for (unsigned i = 0; i < policy->pool_count; i++) {
		valid &= policy->pools[i].servers.first == servers &&
			 valid_pool(policy, &policy->pools[i]);
		servers += policy->pools[i].servers.count;
	}
	for (unsigned i = 0; i < policy->server_count; i++)
		valid &= within(policy->weights[i], 1, POLICY_MAX_WEIGHT);
	for (unsigned i = 0; i < policy->route_count; i++)
		valid &= valid_route(policy, &policy->routes[i]);
	return valid && servers == policy->server_count;
}

bool pool_orders_read(struct span body, struct pool_orders *orders)
{
	if (body.length != sizeof(*orders))
		return false;
	memcpy(orders, body.data, body.length);
	if (orders->drained_count > ARRAY_LENGTH(orders->drained) ||
	    orders->shed_count > ARRAY_LENGTH(orders->shed))
		return false;
	for (unsigned i = 0; i < orders->shed_count; i++)
		if (orders->shed[i].percent > SHED_ALL_PERCENT ||
		    orders->shed[i].duration_ms > SHED_MOST_DURATION_MS)
			return false;
	return true;
}
