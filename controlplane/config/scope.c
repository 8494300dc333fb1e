#include "controlplane/config/scope.h"

#include "common/leasing.h"
#include "common/pool_messages.h"
#include "common/rule_uses.h"

/* A service's or a route's name may follow its rules in the file. */
#define NAME_TO_COME 1

static bool is_fleet(const struct value *value)
{
	if (value_choice(value, CHOICES("box", "fleet")) == 0)
		return false;
	if (!value->reader->config->redis.configured)
		value_fail(value, "boxes share a rule through Redis; add redis.url, the same on "
				  "every box");
	return true;
}

void read_limit_scope(const struct value *value, void *target)
{
	const struct policy *policy = policy_of(value);
	struct policy_limit *limit = target;

	if (!is_fleet(value))
		return;
	if (limit_is_per_client(policy, limit))
		value_fail(value, "only a limit per route, per item or both can be the fleet's; "
				  "remove `scope`, and this one holds on each box");
	if (limit->dry_run)
		value_fail(value, "a dry limit leases nothing; remove `scope`, or put dry_run on "
				  "the service");
	limit->fleet.name = NAME_TO_COME;
	for (unsigned i = limit->key.first; i < limit->key.first + limit->key.count; i++) {
		limit->fleet.per_route |= policy->sources[i].kind == SOURCE_ROUTE;
		limit->fleet.per_item |= policy->sources[i].kind == SOURCE_ITEM;
	}
}

void read_stock_scope(const struct value *value, void *target)
{
	if (is_fleet(value))
		CONTAINER_OF(target, struct route_rules, stock)->fleet.stock_name = NAME_TO_COME;
}

void read_fleet_size(const struct value *value, void *target)
{
	struct redis_config *redis = target;

	redis->fleet_size = value_number(value, 1, FLEET_MAX_BOXES);
}

/* By its owner, its key, and its place among those with that key. False if none is the fleet's. */
static bool name_limits(struct policy *policy, struct policy_range limits, uint64_t owner)
{
	uint8_t seen[2][2] = {0};
	bool any = false;

	for (unsigned i = limits.first; i < limits.first + limits.count; i++) {
		struct fleet_limit *scope = &policy->limits[i].fleet;

		if (!scope->name)
			continue;

		uint8_t traits[] = {scope->per_route, scope->per_item,
				    seen[scope->per_route][scope->per_item]++};
		scope->name = stable_hash(owner, (struct span){(char *)traits, sizeof(traits)}) | 1;
		any = true;
	}
	return any;
}

static void name_service_rules(struct policy *policy, const struct policy_service *service)
{
	bool has_limit = name_limits(policy, service->limits,
				     stable_hash(0, policy_span(policy, service->name)));

	for (uint16_t i = service->routes.first; i <= policy_unmatched_route(service); i++) {
		struct fleet_route *scope = &policy->routes[i].rules.fleet;
		uint64_t name = policy_route_identity(policy, service, i) | 1;

		if (scope->stock_name)
			scope->stock_name = stable_hash(name, SPAN("stock")) | 1;
		if (name_limits(policy, policy->routes[i].limits, name) || has_limit ||
		    scope->stock_name)
			scope->name = name;
	}
}

void name_fleet_rules(struct policy *policy)
{
	for (unsigned i = 0; i < policy->service_count; i++)
		name_service_rules(policy, &policy->services[i]);
}
