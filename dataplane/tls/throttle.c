#include "tls/throttle.h"

#include "common/memory.h"

/* A bucket is one word: a tag, over the microsecond at which it is full again (GCRA). */
#define TIME_BITS 52
#define TIME_MASK ((UINT64_C(1) << TIME_BITS) - 1)
#define NS_PER_US 1000

#define GROUP_BUCKETS (CACHE_LINE_BYTES / sizeof(uint64_t))
#define GROUPS 32768

bool throttle_init(struct throttle *throttle, const struct hash_key *secret)
{
	hash_key_derive(&throttle->key, secret, "handshakes per address");
	throttle->buckets = table_allocate(GROUPS, CACHE_LINE_BYTES);
	return throttle->buckets != NULL;
}

void throttle_free(struct throttle *throttle)
{
	table_free((void *)throttle->buckets);
}

static uint64_t hash_of(const struct throttle *throttle, const struct policy *policy,
			const struct policy_service *service, const struct address *client)
{
	struct span name = policy_span(policy, service->name);
	struct address customer = address_customer(client);
	uint64_t seed =
		hash_bytes(&throttle->key, service->tls.interval_ns, name.data, name.length);

	return hash_bytes(&throttle->key, seed, &customer, sizeof(customer));
}

/* The tag's own bucket, else one that is full and so may be taken over, else NULL. */
static _Atomic uint64_t *find(_Atomic uint64_t *group, uint64_t tag, uint64_t now_us,
			      uint64_t *word)
{
	_Atomic uint64_t *found = NULL;

	for (_Atomic uint64_t *bucket = group; bucket < group + GROUP_BUCKETS; bucket++) {
		uint64_t seen = atomic_load_explicit(bucket, memory_order_relaxed);
		bool is_own = (seen & ~TIME_MASK) == tag;

		if (is_own || (!found && (seen & TIME_MASK) <= now_us)) {
			found = bucket;
			*word = seen;
		}
		if (is_own)
			break;
	}
	return found;
}

enum throttle_answer throttle_take(struct throttle *throttle, const struct policy *policy,
				   const struct policy_service *service,
				   const struct address *client, uint64_t now_ns)
{
	uint64_t hash = hash_of(throttle, policy, service, client), tag = hash << TIME_BITS;
	_Atomic uint64_t *group = throttle->buckets + hash_reduce(hash, GROUPS) * GROUP_BUCKETS;
	uint64_t interval_us = howmany(service->tls.interval_ns, NS_PER_US);
	uint64_t now_us = now_ns / NS_PER_US, word = 0;

	for (_Atomic uint64_t *bucket; (bucket = find(group, tag, now_us, &word));) {
		uint64_t full_at_us = MAX(word & TIME_MASK, now_us) + interval_us;

		if (full_at_us - now_us > interval_us * service->tls.burst)
			return THROTTLE_OVER;
		if (atomic_compare_exchange_weak(bucket, &word, tag | MIN(full_at_us, TIME_MASK)))
			return THROTTLE_WITHIN;
	}
	return THROTTLE_UNKNOWN;
}
