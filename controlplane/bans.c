#include "controlplane/bans.h"

#include "common/rule_uses.h"
#include "controlplane/controlplane.h"

#define FETCH_MS 20
#define REPEAT_MS 1000 /* a ban that ends so little later is the same one again */
#define WRITES_LEFT_FOR_CLI 10000

static void impose(struct controlplane *plane, const struct ban *ban)
{
	bool is_of_user = ban->user_length > 0;
	struct change change = {is_of_user ? LIST_BLOCKED_USERS : LIST_BLACKLIST, CHANGE_BAN,
				.until_ms = unix_time_ms() + (int64_t)ban->duration_ms};
	const struct list *list = &plane->lists[change.list];

	change_set_key(&change, is_of_user ? (struct span){ban->user, ban->user_length}
					   : prefix_key(&ban->prefix));

	const struct entry *entry = list_find(list, change_key(&change));
	if (entry && entry_has(entry, ORIGIN_BAN) &&
	    entry->banned_until_ms >
		    change.until_ms - MIN(REPEAT_MS, (int64_t)ban->duration_ms / 2))
		return;
	if ((!entry && list->count >= list->capacity) ||
	    (plane->redis && redis_sync_room(plane->redis) <= WRITES_LEFT_FOR_CLI)) {
		plane->bans.dropped++;
		return;
	}
	controlplane_change(plane, &change);
	plane->bans.users += is_of_user;
	plane->bans.addresses += !is_of_user;
}

static void on_bans(void *context, struct span answer)
{
	struct controlplane *plane = context;
	const struct ban *bans = (const void *)answer.data;

	for (size_t i = 0; i < answer.length / sizeof(*bans); i++)
		impose(plane, &bans[i]);
	timer_start(plane->bans.timer, FETCH_MS);
}

static void fetch(struct controlplane *plane)
{
	if (!policy_bans(plane->config->policy) || plane->feeder.phase != FEEDER_LIVE ||
	    !link_ask_for_bytes(plane->feeder.link, MESSAGE_GET_BANS, SPAN(""), on_bans, plane))
		timer_start(plane->bans.timer, (int64_t)5 * FETCH_MS);
}
TIMER_CALLBACK(on_timer, fetch)

void bans_start(struct controlplane *plane)
{
	plane->bans.timer = must_have(evtimer_new(plane->loop, on_timer, plane));
	timer_start(plane->bans.timer, FETCH_MS);
}

void bans_expose(struct exposition *exposition, const struct ban_fetcher *bans,
		 uint64_t dropped_in_dataplane)
{
	expose_counter(exposition, "bans", "automatic bans that this box has imposed");
	expose_count(exposition, LABELS({"of", SPAN("address")}), bans->addresses);
	expose_count(exposition, LABELS({"of", SPAN("user")}), bans->users);
	expose_counter(exposition, "bans_dropped", "automatic bans that found no room");
	expose_count(exposition, NULL, bans->dropped + dropped_in_dataplane);
}
