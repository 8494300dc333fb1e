/* Counts what becomes of each server's requests. */
#pragma once

#include "proxy/upstream.h"

static inline void tally_server_event(struct network *network, const struct upstream *upstream,
				      enum server_event event)
{
	/* A server that has left the policy has no counters. */
	if (upstream && upstream->server < POLICY_MAX_SERVERS)
		COUNTER_ADD(network->counters->servers[upstream->server].events[event], 1);
}

static inline void tally_in_flight(struct network *network, const struct upstream *upstream,
				   int change)
{
	if (change != 0 && upstream->server < POLICY_MAX_SERVERS)
		COUNTER_ADD(network->counters->servers[upstream->server].in_flight, change);
}

static inline void tally_reply(struct network *network, const struct upstream *upstream,
			       unsigned status)
{
	if (upstream->server >= POLICY_MAX_SERVERS)
		return;

	struct server_counters *server = &network->counters->servers[upstream->server];
	uint64_t latency_ns = network->now_ns - upstream->serving_since_ns;
	unsigned bucket = latency_bucket(latency_ns);

	COUNTER_ADD(server->latency.buckets[bucket], 1);
	COUNTER_ADD(server->latency.sum_ns, latency_ns);
	if (status >= 500)
		COUNTER_ADD(server->events[SERVER_ERROR_REPLIES], 1);
}
