#include "controlplane/controlplane.h"

#include <signal.h>
#include <unistd.h>

#include "common/log.h"
#include "controlplane/metrics/metrics.h"
#include "controlplane/observe/observe.h"
#include "controlplane/server.h"

#define TICK_MS 100
#define CHECK_MS 500
#define REDIS_CONNECT_MS 500

static void add_prefixes(struct list *list, const struct prefix_array *array, enum origin origin)
{
	for (size_t i = 0; i < array->count; i++)
		list_add(list, prefix_key(&array->prefixes[i]), origin);
}

static void load_lists(struct controlplane *plane)
{
	const struct config *config = plane->config;

	for (enum list_id list = 0; list < LIST_COUNT; list++)
		list_init(&plane->lists[list], list, &config->settings.tables);
	add_prefixes(&plane->lists[LIST_BLACKLIST], &config->blacklist.entries, ORIGIN_CONFIG);
	add_prefixes(&plane->lists[LIST_BLACKLIST], &config->blacklist.from_files, ORIGIN_FILE);
	add_prefixes(&plane->lists[LIST_ALLOWLIST], &config->allowlist.entries, ORIGIN_CONFIG);
	add_prefixes(&plane->lists[LIST_ALLOWLIST], &config->allowlist.from_files, ORIGIN_FILE);
}

void controlplane_change(struct controlplane *plane, const struct change *change)
{
	struct span key = change_key(change);

	change_apply(change, &plane->lists[change->list]);
	if (plane->redis)
		redis_sync_write(plane->redis, change);
	else
		change_keep_for_redis(change, &plane->lists[change->list]);

	/* Even if nothing changed here: the dataplane may hold an earlier control plane's list. */
	bool present = list_find(&plane->lists[change->list], key);
	link_send_entry(plane->feeder.link, present ? MESSAGE_ADD : MESSAGE_REMOVE, change->list,
			key);
}

bool controlplane_is_in_sync(const struct controlplane *plane)
{
	return plane->redis && redis_sync_is_current(plane->redis) &&
	       feeder_is_current(&plane->feeder);
}

/* A Redis that answers is newer than the saved lists, and worth waiting for. */
static bool may_serve(const struct controlplane *plane)
{
	if (!plane->redis || !redis_sync_is_loading(plane->redis))
		return true;
	return plane->state.was_restored && !redis_sync_is_connected(plane->redis) &&
	       monotonic_ms() - plane->started_ms >= REDIS_CONNECT_MS;
}

static void advance(void *context)
{
	struct controlplane *plane = context;

	/* A dataplane that outlived the last control plane must hear which bans ended since. */
	if (!plane->is_successor || plane->feeder.phase != FEEDER_ASKING) {
		list_expire(&plane->lists[LIST_BLACKLIST], unix_time_ms());
		list_expire(&plane->lists[LIST_BLOCKED_USERS], unix_time_ms());
	}
	plane->feeder.may_serve |= may_serve(plane);
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		plane->feeder.feeds[list].complete =
			!plane->redis || redis_sync_has_loaded(plane->redis, list);
	feeder_advance(&plane->feeder);
}
TIMER_CALLBACK(on_tick, advance)
TIMER_CALLBACK(on_check, feeder_check)

static void stop(struct controlplane *plane)
{
	state_finish(&plane->state);
	_exit(EXIT_SUCCESS);
}
TIMER_CALLBACK(on_stop_signal, stop)

static void repeat(struct event_base *loop, int64_t period_ms, event_callback_fn callback,
		   void *owner)
{
	timer_start(must_have(event_new(loop, -1, EV_PERSIST, callback, owner)), period_ms);
}

void controlplane_run(const struct inheritance *inheritance)
{
	const struct config *config = inheritance->config;
	struct controlplane plane = {
		.config = config,
		.loop = must_have(event_base_new()),
		.is_successor = inheritance->has_served,
		.started_ms = monotonic_ms(),
	};

	load_lists(&plane);
	leaving_restore(&plane.leaving, inheritance->state_directory);
	feeder_init(&plane.feeder, plane.loop, inheritance->dataplane_path, config, plane.lists,
		    inheritance->serving);
	orders_start(&plane.orders, config, plane.feeder.link, inheritance->state_directory);
	plane.feeder.orders = &plane.orders;
	if (config->redis.configured)
		plane.redis = redis_sync_create(plane.loop, config, plane.lists, advance, &plane);
	state_start(&plane.state, plane.loop, inheritance->state_directory, config->state_dir,
		    plane.lists, plane.redis);
	advance(&plane);
	bans_start(&plane);
	plane.reloader = reloader_create(&plane, inheritance->reload_channel);
	plane.samples = samples_start(&plane, inheritance->reload_channel->verdict_log);
	plane.fleet = fleet_start(&plane, inheritance->state_directory);
	plane.feeder.fleet = plane.fleet;
	server_start(&plane, inheritance->cli_listener);
	if (inheritance->metrics_listener >= 0)
		metrics_start(&plane, inheritance->metrics_listener);
	repeat(plane.loop, TICK_MS, on_tick, &plane);
	repeat(plane.loop, CHECK_MS, on_check, &plane.feeder);
	evsignal_add(must_have(evsignal_new(plane.loop, SIGTERM, on_stop_signal, &plane)), NULL);
	evsignal_add(must_have(evsignal_new(plane.loop, SIGINT, on_stop_signal, &plane)), NULL);
	event_base_dispatch(plane.loop);
	exit(EXIT_FAILURE);
}
