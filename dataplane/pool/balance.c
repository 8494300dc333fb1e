#include "pool/balance.h"

#include <math.h>

#include "pool/internal.h"

/* How to treat a server whose breaker is open. */
enum leniency {
	TRIES_IF_DUE,
	AVOIDS,
	IGNORES_BREAKERS,
};

struct search {
	const struct pools *pools;
	const struct balance_request *request;
	struct policy_range servers;
	enum leniency leniency;
	uint64_t now_ns;
};

void balancer_switch_policy(struct balancer *balancer, const struct succession *succession)
{
	RENUMBER(balancer->next_turn, &succession->pools);
	for (uint16_t i = 0; i < succession->pools.count; i++)
		balancer->next_turn[i] %= succession->policy->pools[i].servers.count;
	memset(balancer->credits, 0, sizeof(balancer->credits));
}

uint64_t balance_key(enum balance balance, const struct address *client, uint64_t user,
		     uint64_t item)
{
	if (balance < BALANCE_HASH_IP)
		return 0;
	if (balance == BALANCE_HASH_USER && user)
		return user;
	if (balance == BALANCE_HASH_ITEM && item)
		return item;

	struct address customer = address_customer(client);
	return pools_hash((struct span){(const char *)&customer, sizeof(customer)});
}

static bool is_eligible(const struct search *search, uint16_t server)
{
	uint8_t bars = server_bars(search->pools, search->request->pool, server);

	if (LIKELY(bars == 0))
		return true;
	if (bars != BAR_BIT(BREAKER_OPEN) || search->leniency == AVOIDS)
		return false;
	return search->leniency == IGNORES_BREAKERS ||
	       search->now_ns >= PEEK(search->pools->servers[server].state->trial_at_ns);
}

static uint16_t after(struct policy_range servers, uint16_t server)
{
	return server + 1 == servers.first + servers.count ? servers.first : server + 1;
}

static uint16_t weight_of(const struct search *search, uint16_t server)
{
	return search->pools->policy->weights[server];
}

static uint16_t next_in_turn(const struct search *search, uint16_t *turn)
{
	for (unsigned i = 0; i < search->servers.count; i++) {
		uint16_t server = search->servers.first + *turn;

		*turn = after(search->servers, server) - search->servers.first;
		if (is_eligible(search, server))
			return server;
	}
	return INDEX_GONE;
}

/* Each earns its weight and the richest pays for all, so a heavy server's turns lie apart. */
static uint16_t next_by_weight(const struct search *search, int32_t *credits)
{
	uint16_t richest = INDEX_GONE;
	int32_t earned = 0;

	FOR_EACH_SERVER (server, search->servers) {
		if (!is_eligible(search, server))
			continue;
		credits[server] += weight_of(search, server);
		earned += weight_of(search, server);
		if (richest == INDEX_GONE || credits[server] > credits[richest])
			richest = server;
	}
	if (richest != INDEX_GONE)
		credits[richest] -= earned;
	return richest;
}

/* Servers that tie take turns. */
static uint16_t least_loaded(const struct search *search, uint16_t *turn)
{
	uint16_t server = search->servers.first + *turn, best = INDEX_GONE;
	uint64_t best_load = 0;

	for (unsigned i = 0; i < search->servers.count; i++) {
		uint64_t load = PEEK(search->pools->servers[server].state->in_flight);

		if (is_eligible(search, server) &&
		    (best == INDEX_GONE ||
		     load * weight_of(search, best) < best_load * weight_of(search, server))) {
			best = server;
			best_load = load;
		}
		server = after(search->servers, server);
	}
	if (best != INDEX_GONE)
		*turn = after(search->servers, best) - search->servers.first;
	return best;
}

/*
 * Rendezvous hashing: every server draws a lot for the key, and the highest wins. A lot depends on
 * no other server, so only the keys that a server wins move with it.
 */
static double lot_of(const struct search *search, uint16_t server)
{
	uint64_t bits = search->request->key ^ search->pools->servers[server].identity;

	for (unsigned round = 0; round < 3; round++)
		bits = (bits ^ bits >> 32) * HASH_SCATTER;

	double uniform = ((double)(bits >> 12) + 0.5) * 0x1p-52;
	/* The logarithm keeps the order of even lots, and makes wins proportional to weights. */
	return search->pools->pools[search->request->pool].has_even_weights
		       ? uniform
		       : log(uniform) / weight_of(search, server);
}

static uint16_t highest_lot(const struct search *search)
{
	uint16_t tried = search->request->last_tried, best = INDEX_GONE;
	double ceiling = tried == INDEX_GONE ? INFINITY : lot_of(search, tried);
	double best_lot = -INFINITY;

	FOR_EACH_SERVER (server, search->servers) {
		double lot = lot_of(search, server);

		if (lot > best_lot && lot < ceiling && is_eligible(search, server)) {
			best = server;
			best_lot = lot;
		}
	}
	return best;
}

static uint16_t next_untried(const struct search *search)
{
	uint16_t server = after(search->servers, search->request->last_tried);

	for (; server != search->request->first_tried; server = after(search->servers, server))
		if (is_eligible(search, server))
			return server;
	return INDEX_GONE;
}

static uint16_t find(struct balancer *balancer, const struct search *search)
{
	uint16_t pool = search->request->pool;
	enum balance balance = search->pools->policy->pools[pool].balance;

	if (balance >= BALANCE_HASH_IP)
		return highest_lot(search);
	if (UNLIKELY(search->request->last_tried != INDEX_GONE))
		return next_untried(search);
	if (balance == BALANCE_LEAST_REQUESTS)
		return least_loaded(search, &balancer->next_turn[pool]);
	if (search->pools->pools[pool].has_even_weights)
		return next_in_turn(search, &balancer->next_turn[pool]);
	return next_by_weight(search, balancer->credits);
}

/* One lcore wins. Should its client drag the trial out, another is due when this one would fail. */
static bool claim_trial(const struct search *search, uint16_t server)
{
	const struct policy_timeouts *timeouts = &search->pools->policy->timeouts;
	_Atomic uint64_t *trial_at_ns = &search->pools->servers[server].state->trial_at_ns;
	uint64_t due_ns = *trial_at_ns;
	uint64_t longest_ns = ((uint64_t)timeouts->connect_ms + timeouts->backend_ms) * NS_PER_MS;

	return search->now_ns >= due_ns &&
	       atomic_compare_exchange_strong(trial_at_ns, &due_ns, search->now_ns + longest_ns);
}

struct balance_choice balance_choose(struct balancer *balancer, const struct pools *pools,
				     const struct balance_request *request, uint64_t now_ns)
{
	const struct policy_pool *pool = &pools->policy->pools[request->pool];
	struct search search = {pools, request, pool->servers, TRIES_IF_DUE, now_ns};
	enum leniency last = breaker_gives_way(&pool->breaker) ? IGNORES_BREAKERS : AVOIDS;

	for (; search.leniency <= last; search.leniency++) {
		uint16_t server = find(balancer, &search);

		if (UNLIKELY(server == INDEX_GONE))
			continue;
		if (search.leniency != TRIES_IF_DUE ||
		    LIKELY(!(server_bars(pools, request->pool, server) & BAR_BIT(BREAKER_OPEN))))
			return (struct balance_choice){server, false};
		if (claim_trial(&search, server))
			return (struct balance_choice){server, true};
	}
	return (struct balance_choice){INDEX_GONE, false};
}
