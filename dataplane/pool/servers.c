#include "pool/servers.h"

#include "pool/internal.h"

/* A server's `outcomes` are a count, above a bit for each of the latest requests that failed. */
#define OUTCOME_COUNT_SHIFT 56
_Static_assert(POLICY_MAX_BREAKER_REQUESTS < OUTCOME_COUNT_SHIFT, "the outcomes fit their word");

/* Failures are no longer recent once there has been none for this long. */
#define FAILURES_LAST_NS (60 * NS_PER_S)
/* Lateness lasts this much longer than a late request takes, since shedding may end all news. */
#define LATENESS_LASTS_NS (2 * NS_PER_S)

static uint64_t latest(uint64_t bits, unsigned count)
{
	return bits & ((UINT64_C(1) << count) - 1);
}

static uint64_t with_outcome(uint64_t outcomes, bool failed, unsigned window)
{
	uint64_t count = MIN((outcomes >> OUTCOME_COUNT_SHIFT) + 1, window);

	return count << OUTCOME_COUNT_SHIFT | latest(outcomes << 1 | failed, window);
}

static bool is_failing(uint64_t outcomes, const struct policy_breaker *breaker)
{
	unsigned failures = __builtin_popcountll(latest(outcomes, breaker->requests));

	return outcomes >> OUTCOME_COUNT_SHIFT >= breaker->requests &&
	       failures * 100 >= (unsigned)breaker->requests * breaker->failing_percent;
}

/* The share is of the servers that are neither drained nor unhealthy. */
static bool may_open_another(const struct pools *pools, uint16_t pool)
{
	const struct policy_pool *rule = &pools->policy->pools[pool];
	unsigned in_service = 0, open = 0;

	FOR_EACH_SERVER (server, rule->servers) {
		uint8_t bars = server_bars(pools, pool, server);

		in_service += (bars & ~BAR_BIT(BREAKER_OPEN)) == 0;
		open += bars == BAR_BIT(BREAKER_OPEN);
	}
	return (open + 1) * 100 <= in_service * rule->breaker.most_open_percent;
}

static uint64_t next_trial_ns(const struct pools *pools, uint16_t pool, uint64_t now_ns)
{
	return now_ns + pools->policy->pools[pool].breaker.trial_after_ms * NS_PER_MS;
}

/* One at a time, to keep the share. Nobody waits: the server's next failure tries again. */
OUT_OF_LINE static bool open_breaker(const struct pools *pools, uint16_t pool, uint16_t server,
				     uint64_t now_ns)
{
	atomic_flag *is_opening = &pools->pools[pool].state->is_opening_a_breaker;
	struct server_state *state = pools->servers[server].state;

	if (atomic_flag_test_and_set(is_opening))
		return false;

	bool opens = !(state->bars & BAR_BIT(BREAKER_OPEN)) && may_open_another(pools, pool);
	if (opens) {
		state->trial_at_ns = next_trial_ns(pools, pool, now_ns);
		state->bars |= BAR_BIT(BREAKER_OPEN);
	}
	atomic_flag_clear(is_opening);
	return opens;
}

bool servers_note_outcome(const struct pools *pools, uint16_t pool, uint16_t server, bool failed,
			  uint64_t now_ns)
{
	const struct policy_breaker *breaker = &pools->policy->pools[pool].breaker;
	struct server_state *state = pools->servers[server].state;
	uint64_t seen = PEEK(state->outcomes), next;

	if (!failed && LIKELY(seen == (uint64_t)breaker->requests << OUTCOME_COUNT_SHIFT))
		return false;
	/* Once it is open, only its trial counts. */
	if (breaker->requests == 0 || PEEK(state->bars) & BAR_BIT(BREAKER_OPEN))
		return false;

	bool is_stale = now_ns >= PEEK(state->failed_at_ns) + FAILURES_LAST_NS;
	if (failed)
		POKE(state->failed_at_ns, now_ns);
	do {
		bool forgets = is_stale && latest(seen, OUTCOME_COUNT_SHIFT);

		next = with_outcome(forgets ? 0 : seen, failed, breaker->requests);
		is_stale = false; /* if the word has changed, another lcore has seen to it */
	} while (!atomic_compare_exchange_strong(&state->outcomes, &seen, next));
	return is_failing(next, breaker) && open_breaker(pools, pool, server, now_ns);
}

void servers_end_trial(const struct pools *pools, uint16_t pool, uint16_t server,
		       enum trial_result result, uint64_t now_ns)
{
	struct server_state *state = pools->servers[server].state;

	if (result == TRIAL_PASSED) {
		state->outcomes = 0;
		state->bars &= ~BAR_BIT(BREAKER_OPEN);
	} else {
		state->trial_at_ns =
			result == TRIAL_FAILED ? next_trial_ns(pools, pool, now_ns) : now_ns;
	}
}

bool servers_can_take_one(const struct pools *pools, uint16_t pool, uint64_t now_ns)
{
	const struct policy_pool *rule = &pools->policy->pools[pool];

	FOR_EACH_SERVER (server, rule->servers) {
		uint8_t bars = server_bars(pools, pool, server);

		if (LIKELY(bars == 0))
			return true;
		if (bars == BAR_BIT(BREAKER_OPEN) &&
		    (breaker_gives_way(&rule->breaker) ||
		     now_ns >= PEEK(pools->servers[server].state->trial_at_ns)))
			return true;
	}
	return false;
}

void servers_note_pace(const struct pools *pools, uint16_t pool, bool is_late, uint64_t now_ns)
{
	struct pool_state *state = pools->pools[pool].state;
	uint32_t seen = PEEK(state->lateness);

	if (!is_late && LIKELY(seen == 0))
		return;
	if (is_late)
		POKE(state->late_until_ns,
		     now_ns + LATENESS_LASTS_NS + pools->policy->pools[pool].slow_ms * NS_PER_MS);
	while (!atomic_compare_exchange_weak(
		&state->lateness, &seen, (uint32_t)latest(seen << 1 | is_late, LATENESS_SAMPLES)))
		;
}

unsigned servers_count_late(const struct pools *pools, uint16_t pool, uint64_t now_ns)
{
	const struct pool_state *state = pools->pools[pool].state;

	return now_ns < PEEK(state->late_until_ns) ? __builtin_popcount(PEEK(state->lateness)) : 0;
}

void servers_add_in_flight(const struct pools *pools, uint16_t server, int change)
{
	pools->servers[server].state->in_flight += change;
}

bool servers_is_healthy(const struct pools *pools, uint16_t server)
{
	return !(PEEK(pools->servers[server].state->bars) & BAR_BIT(UNHEALTHY));
}

void servers_set_healthy(const struct pools *pools, uint16_t server, bool is_healthy)
{
	if (is_healthy)
		pools->servers[server].state->bars &= ~BAR_BIT(UNHEALTHY);
	else
		pools->servers[server].state->bars |= BAR_BIT(UNHEALTHY);
}
