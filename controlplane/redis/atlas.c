#include "controlplane/redis/atlas.h"

#define IMPORTER_KEPT_MS 60000

static void announce(struct atlas *atlas)
{
	event_active(atlas->change_event, 0, 0);
}

static uint16_t index_of(struct atlas *atlas, const struct redis_address *address)
{
	uint16_t vacant = atlas->master_count;

	for (uint16_t i = 0; i < atlas->master_count; i++) {
		if (redis_address_equal(&atlas->masters[i].address, address))
			return i;
		if (!atlas->masters[i].address.host[0])
			vacant = MIN(vacant, i);
	}
	if (vacant == ATLAS_MAX_MASTERS)
		return ATLAS_NO_MASTER;
	atlas->masters[vacant] = (struct atlas_master){.address = *address};
	atlas->master_count += vacant == atlas->master_count;
	announce(atlas);
	return vacant;
}

void atlas_assign(struct atlas *atlas, uint16_t first, uint16_t last,
		  const struct redis_address *master)
{
	uint16_t index = index_of(atlas, master);
	bool is_news = false;

	for (unsigned slot = first; slot <= last; slot++) {
		is_news |= atlas->owners[slot] != index;
		atlas->owners[slot] = index;
	}
	if (is_news)
		announce(atlas);
}

void atlas_drop_idle_masters(struct atlas *atlas)
{
	bool has_slots[ATLAS_MAX_MASTERS] = {0};

	for (unsigned slot = 0; slot < CLUSTER_SLOTS; slot++)
		if (atlas->owners[slot] != ATLAS_NO_MASTER)
			has_slots[atlas->owners[slot]] = true;
	for (uint16_t i = 0; i < atlas->master_count; i++) {
		struct atlas_master *master = &atlas->masters[i];

		if (has_slots[i]) {
			master->kept_until_ms = 0;
		} else if (master->address.host[0] && master->kept_until_ms <= monotonic_ms()) {
			*master = (struct atlas_master){0};
			announce(atlas);
		}
	}
}

uint16_t atlas_owner(const struct atlas *atlas, struct span key)
{
	return atlas->owners[atlas->setup.topology == REDIS_CLUSTER ? slot_of_key(key) : 0];
}

uint16_t atlas_follow(struct atlas *atlas, const struct redirection *redirection)
{
	uint16_t index = index_of(atlas, &redirection->node);

	if (redirection->is_lasting)
		atlas_assign(atlas, redirection->slot, redirection->slot, &redirection->node);
	else if (index != ATLAS_NO_MASTER)
		atlas->masters[index].kept_until_ms = monotonic_ms() + IMPORTER_KEPT_MS;
	return index;
}

static void forget_owners(struct atlas *atlas)
{
	for (unsigned slot = 0; slot < CLUSTER_SLOTS; slot++)
		atlas->owners[slot] = ATLAS_NO_MASTER;
	atlas_drop_idle_masters(atlas);
}

static void become_cluster(struct redis_setup *setup)
{
	struct atlas *atlas = CONTAINER_OF(setup, struct atlas, setup);

	if (setup->topology == REDIS_CLUSTER)
		return;
	setup->topology = REDIS_CLUSTER;
	forget_owners(atlas);
	cluster_start(atlas);
}

void atlas_start(struct atlas *atlas, struct event_base *loop, const struct redis_config *config,
		 event_callback_fn changed, void *context)
{
	atlas->setup =
		(struct redis_setup){loop, config, config->topology, .met_cluster = become_cluster};
	atlas->change_event = must_have(evtimer_new(loop, changed, context));
	forget_owners(atlas);
	announce(atlas);
	if (config->topology == REDIS_SENTINEL)
		sentinels_start(atlas);
	else if (config->topology == REDIS_CLUSTER)
		cluster_start(atlas);
	else
		atlas_assign(atlas, 0, CLUSTER_SLOTS - 1, &config->seeds[0]);
}
