/* What a policy's rules need of the rest of the box. */
#pragma once

#include "common/policy.h"

static inline bool policy_uses_reservations(const struct policy *policy)
{
	for (unsigned i = 0; i < policy->route_count; i++)
		if (policy->routes[i].rules.needs_reservation)
			return true;
	return false;
}

static inline bool policy_uses_purchases(const struct policy *policy)
{
	for (unsigned i = 0; i < policy->route_count; i++)
		if (policy->routes[i].rules.has_purchase_limit)
			return true;
	return false;
}

static inline bool policy_bans(const struct policy *policy)
{
	for (unsigned i = 0; i < policy->service_count; i++)
		if (policy->services[i].rules.ban.refusals > 0)
			return true;
	return false;
}

/* As against one that a whole crowd shares, per item or route. */
static inline bool limit_is_per_client(const struct policy *policy,
				       const struct policy_limit *limit)
{
	for (unsigned i = limit->key.first; i < limit->key.first + limit->key.count; i++)
		if (policy->sources[i].kind != SOURCE_ITEM &&
		    policy->sources[i].kind != SOURCE_ROUTE)
			return true;
	return false;
}
