#include "controlplane/controlplane.h"

#include <unistd.h>

#include "common/log.h"
#include "controlplane/metrics/metrics.h"
#include "controlplane/server.h"

#define TICK_MS 100
#define CHECK_MS 500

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

static void apply(struct controlplane *plane, const struct change *change)
{
	plane->journal_has_changes = true;
	change_apply(change, &plane->lists[change->list]);
	if (plane->redis)
		redis_sync_write(plane->redis, change);
}

void controlplane_change(struct controlplane *plane, const struct change *change)
{
	struct span key = change_key(change);

	if (write(plane->journal, change, sizeof(*change)) != sizeof(*change))
		log_warning("a restart of the control plane would lose this change: %m");
	apply(plane, change);

	/* Even if nothing changed here: the dataplane may hold an earlier control plane's list. */
	bool present = list_find(&plane->lists[change->list], key);
	link_send_entry(plane->feeder.link, present ? MESSAGE_ADD : MESSAGE_REMOVE, change->list,
			key);
}

static void replay_journal(struct controlplane *plane)
{
	struct change change;
	off_t offset = 0;

	for (; pread(plane->journal, &change, sizeof(change), offset) == sizeof(change);
	     offset += sizeof(change))
		apply(plane, &change);
	lseek(plane->journal, offset, SEEK_SET);
}

static void clear_journal_once_written(struct controlplane *plane)
{
	if (plane->journal_has_changes && plane->redis &&
	    !redis_sync_pending_writes(plane->redis) && ftruncate(plane->journal, 0) == 0) {
		lseek(plane->journal, 0, SEEK_SET);
		plane->journal_has_changes = false;
	}
}

static void advance(void *context)
{
	struct controlplane *plane = context;

	list_expire(&plane->lists[LIST_BLACKLIST], unix_time_ms());
	clear_journal_once_written(plane);
	plane->feeder.may_serve |= !plane->redis || !redis_sync_is_loading(plane->redis);
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		plane->feeder.feeds[list].complete =
			!plane->redis || redis_sync_has_loaded(plane->redis, list);
	feeder_advance(&plane->feeder);
}
TIMER_CALLBACK(on_tick, advance)
TIMER_CALLBACK(on_check, feeder_check)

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
		.journal = inheritance->journal,
	};

	load_lists(&plane);
	feeder_init(&plane.feeder, plane.loop, inheritance->dataplane_path, config, plane.lists,
		    inheritance->serving);
	if (config->redis.configured)
		plane.redis =
			redis_sync_create(plane.loop, &config->redis, plane.lists, advance, &plane);
	replay_journal(&plane);
	advance(&plane);
	plane.reloader = reloader_create(&plane, inheritance->reload_channel);
	server_start(&plane, inheritance->cli_listener);
	if (inheritance->metrics_listener >= 0)
		metrics_start(&plane, inheritance->metrics_listener);
	repeat(plane.loop, TICK_MS, on_tick, &plane);
	repeat(plane.loop, CHECK_MS, on_check, &plane.feeder);
	event_base_dispatch(plane.loop);
	exit(EXIT_FAILURE);
}
