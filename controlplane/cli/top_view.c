/* Turns two reports of `stats` into rates. */
#include <math.h>

#include "controlplane/cli/observing.h"

#define AT json_object_get

/* A count that fell has started again, with its dataplane. */
static double growth(const json_t *earlier, const json_t *later, const char *key)
{
	json_int_t before = number_at(earlier, key), after = number_at(later, key);

	return (double)(after >= before ? after - before : after);
}

static json_t *rounded(double value)
{
	return json_real(round(value * 1000) / 1000);
}

static json_t *rates(const json_t *earlier, json_t *later, double seconds)
{
	json_t *result = json_object(), *count;
	const char *name;

	json_object_foreach (later, name, count)
		json_object_set_new(result, name, rounded(growth(earlier, later, name) / seconds));
	return result;
}

static json_t *view_routes(const json_t *earlier, json_t *services, double seconds)
{
	json_t *rows = json_array(), *service, *counts;
	const char *service_name, *name;

	json_object_foreach (services, service_name, service)
		json_object_foreach (AT(service, "routes"), name, counts) {
			const json_t *before = AT(AT(AT(earlier, service_name), "routes"), name);

			json_array_append_new(rows, json_pack("{ss ss so}", "service", service_name,
							      "route", name, "requests",
							      rates(before, counts, seconds)));
		}
	return rows;
}

static json_t *view_server(const json_t *earlier, const json_t *server, double seconds)
{
	double replies = growth(AT(earlier, "latency"), AT(server, "latency"), "count");
	double waited_ms = growth(AT(earlier, "latency"), AT(server, "latency"), "sum_ns") / 1e6;

	return json_pack("{so so so sI so}", "requests",
			 rounded(growth(earlier, server, "requests") / seconds), "failures",
			 rounded(growth(earlier, server, "failures") / seconds), "error_replies",
			 rounded(growth(earlier, server, "error_replies") / seconds), "in_flight",
			 number_at(server, "in_flight"), "mean_latency_ms",
			 replies > 0 ? rounded(waited_ms / replies) : json_null());
}

static json_t *view_pools(const json_t *earlier, json_t *pools, double seconds)
{
	json_t *result = json_object(), *pool, *server;
	const char *pool_name, *name;

	json_object_foreach (pools, pool_name, pool) {
		json_t *servers = json_object();

		json_object_foreach (AT(pool, "servers"), name, server)
			json_object_set_new(
				servers, name,
				view_server(AT(AT(AT(earlier, pool_name), "servers"), name), server,
					    seconds));
		json_object_set_new(result, pool_name, json_pack("{so}", "servers", servers));
	}
	return result;
}

static json_t *view_lcores(const json_t *earlier, const json_t *lcores, double seconds)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < json_array_size(lcores); i++) {
		const json_t *before = json_array_get(earlier, i),
			     *lcore = json_array_get(lcores, i);
		double load = growth(before, lcore, "busy_ns") / 1e9 / seconds;

		json_array_append_new(
			rows, json_pack("{sI so so}", "cpu", number_at(lcore, "cpu"), "load",
					rounded(MIN(load, 1)), "frames",
					rounded(growth(before, lcore, "frames") / seconds)));
	}
	return rows;
}

json_t *top_view(json_t *earlier_stats, json_t *stats, double seconds)
{
	static const char *const groups[] = {"requests", "dry_run", "drops", "events"};
	json_t *per_second = json_object();

	for (size_t i = 0; i < ARRAY_LENGTH(groups); i++)
		json_object_set_new(
			per_second, groups[i],
			rates(AT(earlier_stats, groups[i]), AT(stats, groups[i]), seconds));
	return json_pack(
		"{so sO sO so so so so sO}", "interval_s", rounded(seconds), "requests",
		AT(stats, "requests"), "dry_run", AT(stats, "dry_run"), "per_second", per_second,
		"routes",
		view_routes(AT(earlier_stats, "services"), AT(stats, "services"), seconds), "pools",
		view_pools(AT(earlier_stats, "pools"), AT(stats, "pools"), seconds), "lcores",
		view_lcores(AT(earlier_stats, "lcores"), AT(stats, "lcores"), seconds), "gauges",
		AT(stats, "gauges"));
}
