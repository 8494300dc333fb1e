#include "controlplane/pools/report.h"

#include "controlplane/pools/orders.h"
#include "controlplane/text.h"

static json_t *member(json_t *object, struct span name)
{
	if (!json_object_getn(object, name.data, name.length))
		json_object_setn_new(object, name.data, name.length, json_object());
	return json_object_getn(object, name.data, name.length);
}

static json_t *describe_cap(const struct policy_pool *pool, const struct pool_levels *levels)
{
	if (pool->most_in_flight == 0)
		return json_null();
	return json_pack("{si si si si}", "in_flight", levels->in_flight, "max_in_flight",
			 pool->most_in_flight, "queued", levels->queued, "queue",
			 pool->queue_length);
}

json_t *pools_describe(json_t *by_name, const struct policy *policy,
		       const struct pool_report *report)
{
	char text[ADDRESS_TEXT_BYTES];

	for (unsigned p = 0; p < policy->pool_count; p++) {
		const struct policy_pool *pool = &policy->pools[p];
		const struct pool_levels *levels = &report->pools[p];
		json_t *entry = member(by_name, policy_span(policy, pool->name));
		json_t *servers = member(entry, SPAN("servers"));

		json_object_update_new(entry, json_pack("{sb sb so}", "busy", levels->is_busy,
							"slow", levels->is_slow, "cap",
							describe_cap(pool, levels)));
		FOR_EACH_SERVER (s, pool->servers)
			json_object_update_new(member(servers, span_of(socket_address_format(
								       &policy->servers[s], text))),
					       json_pack("{ss si}", "state",
							 server_state_name(report->server_bars[s]),
							 "weight", policy->weights[s]));
	}
	return by_name;
}

void pools_add_warnings(const struct policy *policy, const struct pool_report *report,
			json_t *warnings)
{
	for (unsigned p = 0; p < policy->pool_count; p++) {
		struct span name = policy_span(policy, policy->pools[p].name);
		bool has_one_up = false;

		FOR_EACH_SERVER (s, policy->pools[p].servers)
			has_one_up |= report->server_bars[s] == 0;
		if (!has_one_up)
			json_array_append_new(
				warnings,
				text_json_format("pool %.*s has no server that is up; mend or "
						 "`undrain` one",
						 (int)name.length, name.data));
	}
}

static void expose_server_states(struct exposition *exposition, const struct policy *policy,
				 const struct pool_report *report)
{
	char text[ADDRESS_TEXT_BYTES];

	expose_gauge(exposition, "server_state", "1 for each state that a server is in");
	for (unsigned p = 0; p < policy->pool_count; p++) {
		FOR_EACH_SERVER (s, policy->pools[p].servers) {
			unsigned states = report->server_bars[s] ?: 1u << BAR_COUNT;

			socket_address_format(&policy->servers[s], text);
			for (unsigned bar = 0; bar <= BAR_COUNT; bar++)
				expose_count(
					exposition,
					LABELS({"pool", policy_span(policy, policy->pools[p].name)},
					       {"server", span_of(text)},
					       {"state", span_of(server_state_name(1u << bar))}),
					states >> bar & 1);
		}
	}
}

#define POOL_GAUGES(X)                                                                            \
	X("pool_busy", "1 while a pool is slow or three quarters full", report->pools[p].is_busy) \
	X("pool_slow", "1 while half of a pool's latest replies are late",                        \
	  report->pools[p].is_slow)                                                               \
	X("pool_in_flight", "places taken in a pool that has a cap", report->pools[p].in_flight)  \
	X("pool_max_in_flight", "a pool's cap, or 0", policy->pools[p].most_in_flight)            \
	X("pool_queued", "requests that wait for a place", report->pools[p].queued)

void pools_expose(struct exposition *exposition, const struct reading *reading)
{
	const struct policy *policy = reading->policy;
	const struct pool_report *report = &reading->counters->pools;

	expose_server_states(exposition, policy, report);
#define X(family, help, value)                            \
	expose_gauge(exposition, family, help);           \
	for (unsigned p = 0; p < policy->pool_count; p++) \
		expose_count(exposition,                  \
			     LABELS({"pool", policy_span(policy, policy->pools[p].name)}), value);
	POOL_GAUGES(X)
#undef X

	expose_gauge(exposition, "shed_ratio",
		     "the share of a route's requests that `shed` refuses");
	FOR_EACH_ROUTE (service, route, policy)
		expose_real(exposition,
			    LABELS({"service", policy_span(policy, service->name)},
				   {"route", policy_span(policy, policy->routes[route].name)}),
			    (double)report->shed_percent[route] / SHED_ALL_PERCENT);
}
