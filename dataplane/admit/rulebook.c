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
static void make_keys(struct rulebook *rulebook, const struct policy *policy,
		      const struct hash_key *key)
{
	uint8_t seed[MAC_BYTES] = {0};

	keyring_init(&rulebook->keyring, policy, &policy->rules.secrets);
	if (rulebook->keyring.count > 0)
		keyring_sign(&rulebook->keyring, SIGNED_LINES(SPAN("lottery")), seed);
	hash_key_init(&rulebook->lottery_key, HASH_SIPHASH, seed);
	hash_key_derive(&rulebook->nonce_key, key, "nonces");
}

static void study(struct rulebook *rulebook, const struct policy *policy,
		  const struct hash_key *key)
{
	make_keys(rulebook, policy, key);
	for (unsigned s = 0; s < policy->service_count; s++) {
		const struct policy_service *service = &policy->services[s];

		keyring_init(&rulebook->user_keyrings[s], policy, &service->rules.user_secrets);
		for (unsigned r = service->routes.first; r <= policy_unmatched_route(service); r++)
			rulebook->governs[r] = service->rules.user_proof != USER_UNVERIFIED ||
					       service->rules.ban.refusals > 0 ||
					       has_rules(&policy->routes[r].rules);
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
