#include "controlplane/load_report.h"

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

json_t *describe_pools(const struct policy *policy, const struct counters *counters)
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
	return pools;
}

json_t *describe_lcores(const struct settings *settings, const struct counters *counters)
{
	json_t *lcores = json_array();

	for (unsigned i = 0; i < settings->lcore_count; i++)
		json_array_append_new(lcores,
				      json_pack("{si sI sI}", "cpu", settings->lcore_cpus[i],
						"busy_ns", (json_int_t)counters->lcores[i].busy_ns,
						"frames", (json_int_t)counters->lcores[i].frames));
	return lcores;
}
