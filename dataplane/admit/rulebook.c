#include "admit/rulebook.h"

#include "admit/purses.h"
#include "common/memory.h"
#include "common/rule_uses.h"

#define BUCKETS_PER_TOKEN 2
#define BUCKETS_PER_STRIKE 4
#define BUCKETS_PER_STOCK_WINDOW 20
#define BUCKETS_PER_PURSE 40

static bool has_rules(const struct route_rules *rules)
{
	return rules->windows.count || rules->parameters.count || rules->needs_user ||
	       rules->needs_reservation || rules->has_purchase_limit || rules->demand.step.length ||
	       rules->grant.step.length || rules->lottery.applies || rules->stock.factor ||
	       rules->fleet.name;
}

static bool provide_ledgers(struct ledgers *ledgers, const struct policy *policy,
			    const struct hash_key *key)
{
	uint32_t buckets = ledgers->bucket_capacity;
	bool provided = true;

	for (unsigned i = 0; i < policy->route_count; i++) {
		if (policy->routes[i].rules.demand.once)
			provided &= ledger_provide(&ledgers->tokens, buckets / BUCKETS_PER_TOKEN);
		if (policy->routes[i].rules.stock.factor)
			provided &= ledger_provide(&ledgers->stock_windows,
						   buckets / BUCKETS_PER_STOCK_WINDOW);
		if (policy->routes[i].rules.fleet.name)
			provided &=
				purses_provide(&ledgers->purses, buckets / BUCKETS_PER_PURSE, key);
	}
	if (policy_bans(policy))
		provided &= ledger_provide(&ledgers->strikes, buckets / BUCKETS_PER_STRIKE);
	return provided;
}

/* SipHash, since not every box need have AES. */
static void make_lottery_key(struct hash_key *key, const struct policy *policy,
			     struct policy_text secret)
{
	struct keyring keyring;
	uint8_t seed[MAC_BYTES];

	keyring_init(&keyring, policy, &(struct policy_secrets){{secret}, 1});
	keyring_sign(&keyring, SIGNED_LINES(SPAN("lottery")), seed);
	hash_key_init(key, HASH_SIPHASH, seed);
}

static void study_route(struct rulebook *rulebook, const struct policy *policy,
			const struct service_rules *service, unsigned index)
{
	const struct policy_route *route = &policy->routes[index];
	const struct route_rules *rules = &route->rules;

	rulebook->governs[index] = service->user_proof != USER_UNVERIFIED ||
				   service->ban.refusals > 0 || has_rules(rules);
	rulebook->asks_stock_first[index] = !route->ignores_sold_out && !rules->windows.count &&
					    !rules->needs_user && !rules->parameters.count;
	if (rules->lottery.applies)
		make_lottery_key(&rulebook->lottery_keys[index], policy, rules->lottery.secret);
}

static void study(struct rulebook *rulebook, const struct policy *policy,
		  const struct hash_key *key)
{
	keyring_init(&rulebook->keyring, policy, &policy->rules.secrets);
	hash_key_derive(&rulebook->nonce_key, key, "nonces");
	for (unsigned s = 0; s < policy->service_count; s++) {
		const struct policy_service *service = &policy->services[s];

		keyring_init(&rulebook->user_keyrings[s], policy, &service->rules.user_secrets);
		for (unsigned r = service->routes.first; r <= policy_unmatched_route(service); r++)
			study_route(rulebook, policy, &service->rules, r);
	}
}

bool rulebook_init(struct rulebook *rulebook, const struct policy *policy, uint32_t bucket_capacity,
		   const struct hash_key *key)
{
	study(rulebook, policy, key);
	rulebook->edition = 1;
	rulebook->ledgers = table_allocate(1, sizeof(struct ledgers));
	if (!rulebook->ledgers)
		return false;
	rulebook->ledgers->bucket_capacity = bucket_capacity;
	return provide_ledgers(rulebook->ledgers, policy, key);
}

bool rulebook_succeed(struct rulebook *rulebook, const struct rulebook *former,
		      const struct succession *succession, const struct hash_key *key)
{
	if (!provide_ledgers(former->ledgers, succession->policy, key))
		return false;
	study(rulebook, succession->policy, key);
	rulebook->edition = former->edition + 1;
	rulebook->ledgers = former->ledgers;
	rulebook->unix_offset_ns = former->unix_offset_ns;
	return true;
}

void rulebook_release(struct rulebook *rulebook)
{
	if (!rulebook->ledgers)
		return;
	ledger_release(&rulebook->ledgers->tokens);
	ledger_release(&rulebook->ledgers->stock_windows);
	ledger_release(&rulebook->ledgers->strikes);
	purses_destroy(rulebook->ledgers->purses);
	table_free(rulebook->ledgers);
}
