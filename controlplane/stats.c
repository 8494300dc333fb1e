/* The answer to `stats`. */
#include "controlplane/stats.h"

#include "controlplane/pools/report.h"
#include "controlplane/server.h"
#include "controlplane/text.h"

static json_t *describe_latency(const struct latency *latency)
{
	uint64_t count = latency_count(latency);
	json_t *report = json_pack("{sI sI sn sn}", "count", (json_int_t)count, "sum_ns",
				   (json_int_t)latency->sum_ns, "p50_ns", "p99_ns");

	if (count == 0)
		return report;
	json_object_set_new(report, "p50_ns",
			    json_integer((json_int_t)latency_quantile_ns(latency, 0.5)));
	json_object_set_new(report, "p99_ns",
			    json_integer((json_int_t)latency_quantile_ns(latency, 0.99)));
	return report;
}

static json_t *describe_server(const struct server_counters *server)
{
	json_t *report = json_object();

	for (enum server_event event = 0; event < SERVER_EVENT_COUNT; event++)
		json_object_set_new(report, server_event_descriptions[event].name,
				    json_integer((json_int_t)server->events[event]));
	json_object_set_new(report, "in_flight", json_integer((json_int_t)server->in_flight));
	json_object_set_new(report, "latency", describe_latency(&server->latency));
	return report;
}

static json_t *describe_pools(const struct policy *policy, const struct counters *counters)
{
	json_t *pools = json_object();
	char text[ADDRESS_TEXT_BYTES];

	for (unsigned p = 0; p < policy->pool_count; p++) {
		struct policy_range range = policy->pools[p].servers;
		struct span name = policy_span(policy, policy->pools[p].name);
		json_t *servers = json_object();

		for (unsigned s = range.first; s < range.first + range.count; s++)
			json_object_set_new(servers,
					    socket_address_format(&policy->servers[s], text),
					    describe_server(&counters->servers[s]));
		json_object_setn_new(pools, name.data, name.length,
				     json_pack("{so}", "servers", servers));
	}
	return pools_describe(pools, policy, &counters->pools);
}

static json_t *describe_lcores(const struct settings *settings, const struct counters *counters)
{
	json_t *lcores = json_array();

	for (unsigned i = 0; i < settings->lcore_count; i++)
		json_array_append_new(lcores,
				      json_pack("{si sI sI}", "cpu", settings->lcore_cpus[i],
						"busy_ns", (json_int_t)counters->lcores[i].busy_ns,
						"frames", (json_int_t)counters->lcores[i].frames));
	return lcores;
}

/* `removed` is NULL, or the requests to routes that reloads have taken away. */
static json_t *count_verdicts(const uint64_t by_route[][VERDICT_COUNT], struct policy_range routes,
			      const uint64_t *removed)
{
	json_t *totals = json_object();

	for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
		uint64_t total = removed ? removed[verdict] : 0;

		for (unsigned i = 0; i < routes.count; i++)
			total += by_route[routes.first + i][verdict];
		json_object_set_new(totals, verdict_names[verdict],
				    json_integer((json_int_t)total));
	}
	return totals;
}

static json_t *count_all(const struct policy *policy, const uint64_t by_route[][VERDICT_COUNT],
			 const struct removed_counts *removed)
{
	uint64_t sums[VERDICT_COUNT];

	for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
		sums[verdict] = removed->services[verdict];
		for (unsigned s = 0; s < policy->service_count; s++)
			sums[verdict] += removed->routes_of[s][verdict];
	}
	return count_verdicts(by_route, (struct policy_range){0, policy->route_count}, sums);
}

static json_t *count_routes(const struct policy *policy, const uint64_t by_route[][VERDICT_COUNT],
			    const struct policy_service *service)
{
	json_t *routes = json_object();

	for (uint16_t r = service->routes.first; r <= policy_unmatched_route(service); r++) {
		struct span name = policy_span(policy, policy->routes[r].name);

		json_object_setn_new(routes, name.data, name.length,
				     count_verdicts(by_route, (struct policy_range){r, 1}, NULL));
	}
	return routes;
}

static json_t *count_services(const struct policy *policy, const struct counters *counters)
{
	json_t *services = json_object();

	for (unsigned s = 0; s < policy->service_count; s++) {
		const struct policy_service *service = &policy->services[s];
		struct span name = policy_span(policy, service->name);

		json_object_setn_new(
			services, name.data, name.length,
			json_pack("{so so so so}", "requests",
				  count_verdicts(counters->requests, service->routes,
						 counters->removed_requests.routes_of[s]),
				  "routes", count_routes(policy, counters->requests, service),
				  "dry_run",
				  count_verdicts(counters->dry_run, service->routes,
						 counters->removed_dry_run.routes_of[s]),
				  "dry_run_routes",
				  count_routes(policy, counters->dry_run, service)));
	}
	return services;
}

static json_t *name_counters(const struct counter_description *descriptions, const uint64_t *values,
			     size_t count)
{
	json_t *named = json_object();

	for (size_t i = 0; i < count; i++)
		json_object_set_new(named, descriptions[i].name,
				    json_integer((json_int_t)values[i]));
	return named;
}

json_t *stats_describe(const struct config *config, const struct counters *counters)
{
	const struct policy *policy = config->policy;

	return json_pack(
		"{so so so so so so so so}", "requests",
		count_all(policy, counters->requests, &counters->removed_requests), "dry_run",
		count_all(policy, counters->dry_run, &counters->removed_dry_run), "services",
		count_services(policy, counters), "pools", describe_pools(policy, counters),
		"lcores", describe_lcores(&config->settings, counters), "drops",
		name_counters(drop_descriptions, counters->drops, DROP_COUNT), "events",
		name_counters(event_descriptions, counters->events, EVENT_COUNT), "gauges",
		name_counters(gauge_descriptions, counters->gauges, GAUGE_COUNT));
}

static void on_counters(void *context, const void *answer)
{
	struct client *client = context;

	if (answer)
		client_answer(client, stats_describe(client->plane->config, answer), NULL);
	else
		client_fail(client, DATAPLANE_RESTARTING);
}

void report_stats(struct client *client)
{
	client_ask(client, MESSAGE_GET_COUNTERS, on_counters);
}
