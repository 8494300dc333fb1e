/* What is counted for each server of a pool. A part of `struct counters`, with the same rules. */
#pragma once

#include "common/basics.h"

#define SERVER_EVENTS(X)                                                                         \
	X(REQUESTS, "requests", "requests given to a server, even one that then refused them")   \
	X(FAILURES, "failures", "requests that a server refused, broke off or left unanswered")  \
	X(ERROR_REPLIES, "error_replies", "a server's own replies with a status of 500 or more") \
	X(FAILED_CHECKS, "failed_checks", "health checks that a server failed")                  \
	X(BREAKER_OPENINGS, "breaker_openings", "times that a server's breaker opened")

enum server_event {
#define X(id, name, help) SERVER_##id,
	SERVER_EVENTS(X)
#undef X
	SERVER_EVENT_COUNT
};

/* The last bucket has no bound. */
#define LATENCY_BUCKET_COUNT 16
extern const uint64_t latency_bounds_ns[LATENCY_BUCKET_COUNT - 1];

/* From the choice of the server to the head of its final reply. A bucket excludes those below. */
struct latency {
	uint64_t sum_ns;
	uint64_t buckets[LATENCY_BUCKET_COUNT];
};

struct server_counters {
	uint64_t in_flight;
	uint64_t events[SERVER_EVENT_COUNT];
	struct latency latency;
};

static inline unsigned latency_bucket(uint64_t latency_ns)
{
	unsigned bucket = 0;

	while (bucket < LATENCY_BUCKET_COUNT - 1 && latency_ns > latency_bounds_ns[bucket])
		bucket++;
	return bucket;
}

uint64_t latency_count(const struct latency *latency);
/* Interpolated within its bucket, and at most the last bound. There must be a sample. */
double latency_quantile_ns(const struct latency *latency, double share);
