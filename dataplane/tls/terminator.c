#include <openssl/err.h>
#include <openssl/rand.h>

#include "common/memory.h"
#include "tls/internal.h"

struct terminators *terminators_create(const struct settings *settings,
				       const struct hash_key *secret)
{
	struct terminators *all =
		table_allocate(1, sizeof(*all) + settings->lcore_count * sizeof(all->each[0]));

	if (all) {
		all->settings = settings;
		all->secret = secret;
	}
	return all;
}

static uint32_t channels_per_lcore(const struct settings *settings)
{
	return howmany(MIN(settings->tables.tls_sessions, settings->tables.connections),
		       settings->lcore_count);
}

static bool equip_one(struct terminator *terminator, struct terminators *all,
		      const struct ticket_keys *seed)
{
	uint32_t capacity = channels_per_lcore(all->settings);

	terminator->all = all;
	terminator->library = OSSL_LIB_CTX_new();
	terminator->channels = table_allocate(capacity, sizeof(struct channel));
	if (!terminator->library || !terminator->channels)
		return false;
	TAILQ_INIT(&terminator->free);
	TAILQ_INIT(&terminator->open);
	for (uint32_t i = 0; i < capacity; i++)
		TAILQ_INSERT_TAIL(&terminator->free, &terminator->channels[i], link);
	return tickets_init(&terminator->tickets, terminator->library, seed);
}

static void strip(struct terminators *all)
{
	for (struct terminator *one = all->each; one < all->each + all->settings->lcore_count;
	     one++) {
		for (struct channel *channel = TAILQ_FIRST(&one->open); channel;
		     channel = TAILQ_NEXT(channel, link))
			SSL_free(channel->ssl);
		table_free(one->channels);
		one->channels = NULL;
		tickets_free(&one->tickets);
		OSSL_LIB_CTX_free(one->library);
		one->library = NULL;
	}
	BIO_meth_free(all->wire_method);
	all->wire_method = NULL;
	throttle_free(&all->throttle);
	all->throttle.buckets = NULL;
}

static bool equip(struct terminators *all)
{
	struct ticket_keys seed;

	all->wire_method = wire_create_method();
	all->is_equipped = all->wire_method && throttle_init(&all->throttle, all->secret) &&
			   RAND_priv_bytes((unsigned char *)&seed, sizeof(seed)) > 0;
	for (uint8_t i = 0; all->is_equipped && i < all->settings->lcore_count; i++)
		all->is_equipped = equip_one(&all->each[i], all, &seed);
	OPENSSL_cleanse(&seed, sizeof(seed));
	if (!all->is_equipped)
		strip(all);
	return all->is_equipped;
}

void terminators_destroy(struct terminators *all)
{
	if (!all)
		return;
	for (uint8_t i = 0; i < all->settings->lcore_count; i++) {
		keyring_destroy(all->each[i].keyring);
		keyring_destroy(all->each[i].spare_keyring);
	}
	if (all->is_equipped)
		strip(all);
	table_free(all);
}

static bool load_one(struct terminator *terminator, const struct policy *policy)
{
	keyring_destroy(terminator->spare_keyring);
	terminator->spare_keyring = NULL;
	if (policy->certificate_count == 0)
		return true;
	terminator->spare_keyring = keyring_create(terminator->library, policy);
	ERR_clear_error();
	if (!terminator->spare_keyring)
		return false;
	for (unsigned i = 0; i < policy->certificate_count; i++)
		if (terminator->spare_keyring->contexts[i])
			channel_set_callbacks(terminator->spare_keyring->contexts[i]);
	return true;
}

bool terminators_load(struct terminators *all, const struct policy *policy)
{
	if (policy->certificate_count > 0 && !all->is_equipped && !equip(all))
		return false;
	for (uint8_t i = 0; i < all->settings->lcore_count; i++)
		if (!load_one(&all->each[i], policy))
			return false;
	return true;
}

struct terminator *terminator_of(struct terminators *all, uint8_t lcore)
{
	return &all->each[lcore];
}

void terminator_switch_policy(struct terminator *terminator)
{
	struct keyring *former = terminator->keyring;

	terminator->keyring = terminator->spare_keyring;
	terminator->spare_keyring = former;
}

struct throttle *terminator_throttle(struct terminator *terminator)
{
	return &terminator->all->throttle;
}
