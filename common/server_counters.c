#include "common/server_counters.h"

const uint64_t latency_bounds_ns[LATENCY_BUCKET_COUNT - 1] = {
	NS_PER_MS / 4,   NS_PER_MS / 2,  NS_PER_MS,        5 * NS_PER_MS / 2, 5 * NS_PER_MS,
	10 * NS_PER_MS,  25 * NS_PER_MS, 50 * NS_PER_MS,   100 * NS_PER_MS,   250 * NS_PER_MS,
	500 * NS_PER_MS, NS_PER_S,       5 * NS_PER_S / 2, 5 * NS_PER_S,      10 * NS_PER_S,
};

uint64_t latency_count(const struct latency *latency)
{
	uint64_t count = 0;

	for (unsigned i = 0; i < LATENCY_BUCKET_COUNT; i++)
		count += latency->buckets[i];
	return count;
}

double latency_quantile_ns(const struct latency *latency, double share)
{
	double rank = share * (double)latency_count(latency), lower_ns = 0;

	for (unsigned i = 0; i < LATENCY_BUCKET_COUNT - 1; i++) {
		double held = (double)latency->buckets[i], upper_ns = (double)latency_bounds_ns[i];

		if (held > 0 && rank <= held)
			return lower_ns + (upper_ns - lower_ns) * rank / held;
		rank -= held;
		lower_ns = upper_ns;
	}
	return lower_ns;
}
