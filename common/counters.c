#include "common/counters.h"

#define X(id, name, help) {name, help},
const struct counter_description drop_descriptions[DROP_COUNT] = {DROPS(X)};
const struct counter_description event_descriptions[EVENT_COUNT] = {EVENTS(X)};
const struct counter_description gauge_descriptions[GAUGE_COUNT] = {GAUGES(X)};
#undef X

static void accumulate(uint64_t *total, const uint64_t *live, size_t count)
{
	for (size_t i = 0; i < count; i++)
		total[i] += __atomic_load_n(&live[i], __ATOMIC_RELAXED);
}

void counters_accumulate(struct counters *total, const struct counters *live)
{
	accumulate(total->drops, live->drops, DROP_COUNT);
	accumulate(total->events, live->events, EVENT_COUNT);
	accumulate(total->gauges, live->gauges, GAUGE_COUNT);
	for (size_t route = 0; route < POLICY_MAX_ROUTES; route++)
		accumulate(total->requests[route], live->requests[route], VERDICT_COUNT);
}
