#include "common/counters.h"

#define X(id, name, help) {name, help},
const struct counter_description drop_descriptions[DROP_COUNT] = {DROPS(X)};
const struct counter_description event_descriptions[EVENT_COUNT] = {EVENTS(X)};
const struct counter_description gauge_descriptions[GAUGE_COUNT] = {GAUGES(X)};
const struct counter_description server_event_descriptions[SERVER_EVENT_COUNT] = {SERVER_EVENTS(X)};
#undef X

static void accumulate(uint64_t *total, const uint64_t *live, size_t count)
{
	for (size_t i = 0; i < count; i++)
		total[i] += __atomic_load_n(&live[i], __ATOMIC_RELAXED);
}

static void accumulate_server(struct server_counters *total, const struct server_counters *live)
{
	accumulate(&total->in_flight, &live->in_flight, 1);
	accumulate(total->events, live->events, SERVER_EVENT_COUNT);
	accumulate(&total->latency.sum_ns, &live->latency.sum_ns, 1);
	accumulate(total->latency.buckets, live->latency.buckets, LATENCY_BUCKET_COUNT);
}

static void accumulate_removed(struct removed_counts *total, const struct removed_counts *live)
{
	accumulate(total->services, live->services, VERDICT_COUNT);
	for (size_t service = 0; service < POLICY_MAX_SERVICES; service++)
		accumulate(total->routes_of[service], live->routes_of[service], VERDICT_COUNT);
}

struct lcore_load counters_load(const struct counters *live)
{
	return (struct lcore_load){
		.busy_ns = __atomic_load_n(&live->events[EVENT_BUSY_NS], __ATOMIC_RELAXED),
		.frames = __atomic_load_n(&live->events[EVENT_FRAMES_RECEIVED], __ATOMIC_RELAXED),
	};
}

void counters_accumulate(struct counters *total, const struct counters *live)
{
	accumulate(total->drops, live->drops, DROP_COUNT);
	accumulate(total->events, live->events, EVENT_COUNT);
	accumulate(total->gauges, live->gauges, GAUGE_COUNT);
	for (size_t server = 0; server < POLICY_MAX_SERVERS; server++)
		accumulate_server(&total->servers[server], &live->servers[server]);
	accumulate_removed(&total->removed_requests, &live->removed_requests);
	accumulate_removed(&total->removed_dry_run, &live->removed_dry_run);
	for (size_t route = 0; route < POLICY_MAX_ROUTES; route++) {
		accumulate(total->requests[route], live->requests[route], VERDICT_COUNT);
		accumulate(total->dry_run[route], live->dry_run[route], VERDICT_COUNT);
	}
}
