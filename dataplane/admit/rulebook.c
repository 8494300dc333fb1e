#include "admit/rulebook.h"

void rulebook_init(struct rulebook *rulebook, const struct policy *policy,
		   const struct hash_key *key)
{
	keyring_init(&rulebook->keyring, policy, &policy->rules.secrets);
	for (unsigned i = 0; i < policy->service_count; i++)
		keyring_init(&rulebook->user_keyrings[i], policy,
			     &policy->services[i].rules.user_secrets);
	hash_key_init(&rulebook->common_key, HASH_SIPHASH, (const uint8_t[HASH_SECRET_BYTES]){0});
	hash_key_derive(&rulebook->nonce_key, key, "nonces");
}

void rulebook_succeed(struct rulebook *rulebook, const struct rulebook *former,
		      const struct succession *succession, const struct hash_key *key)
{
	rulebook_init(rulebook, succession->policy, key);
	rulebook->unix_offset_ns = former->unix_offset_ns;
	for (unsigned i = 0; i < succession->pools.count; i++) {
		uint16_t was = succession->pools.former_index[i];

		rulebook->pool_is_busy[i] = was != INDEX_GONE && former->pool_is_busy[was];
	}
}
