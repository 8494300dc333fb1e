/* A route's `cache`. */
#include "controlplane/config/answers.h"

#define MOST_CACHE_MS (24 * 3600 * 1000)

static bool takes_get(const struct policy *policy, const struct policy_route *route)
{
	for (unsigned i = 0; i < route->methods.count; i++)
		if (span_equal(policy_span(policy, policy->words[route->methods.first + i]),
			       SPAN("GET")))
			return true;
	return route->methods.count == 0;
}

void read_route_cache(const struct value *value, void *target)
{
	struct policy_route *route = target;
	uint64_t cache_ms;

	if (!duration_parse(value_text(value), &cache_ms) || cache_ms > MOST_CACHE_MS)
		value_fail(value,
			   "\"%.80s\" is not a duration from 1ms to 1d; write it like 500ms or 1s",
			   value_text(value));
	if (!takes_get(policy_of(value), route))
		value_fail(value,
			   "only replies to GET are cached; add GET to the route's methods, or "
			   "remove the key");
	if (route->rules.grant.condition.length > 0)
		value_warn(value, "token.issue.when would look at the shared page, so one user's "
				  "approval gives every reader a token; remove one of them, or "
				  "have the backend mark such replies private");
	route->answers.cache_ms = (uint32_t)cache_ms;
}
