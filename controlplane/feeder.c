#include "controlplane/feeder.h"

#include "common/log.h"

const char *const list_size_settings[LIST_COUNT] = {
	[LIST_BLACKLIST] = "dataplane.tables.blacklist_addresses or blacklist_cidrs",
	[LIST_ALLOWLIST] = "dataplane.tables.allowlist_entries",
	[LIST_SOLD_OUT] = "dataplane.tables.sold_out_items",
};

static void send_delta(void *context, const struct list *list, struct span key, bool present)
{
	struct feeder *feeder = context;

	if (feeder->phase != FEEDER_LIVE)
		return;
	feeder->feeds[list->id].freed_room |= !present;
	link_send_entry(feeder->link, present ? MESSAGE_ADD : MESSAGE_REMOVE, list->id, key);
}

static void send_entries(struct feeder *feeder, enum list_id list, enum message_type type)
{
	const struct entry *entry;

	for (uint32_t slot = 0; (entry = list_next(&feeder->lists[list], &slot));)
		link_send_entry(feeder->link, type, list, entry_key(entry));
	feeder->feeds[list].freed_room = false;
}

static void send_snapshot(struct feeder *feeder, enum list_id list)
{
	link_send(feeder->link, MESSAGE_SNAPSHOT_BEGIN, list);
	send_entries(feeder, list, MESSAGE_SNAPSHOT_ENTRIES);
	link_send(feeder->link, MESSAGE_SNAPSHOT_COMMIT, list);
	feeder->feeds[list].snapshot_due = false;
}

static void compare_counts(struct feeder *feeder, enum list_id list, uint64_t held)
{
	struct feed *feed = &feeder->feeds[list];
	size_t missing = feed->expected - MIN(held, feed->expected);

	if (missing && !feed->missing)
		log_warning(LIST_FULL_FORMAT, list_names[list], missing, list_size_settings[list]);
	feed->missing = missing;
	if (missing && feed->freed_room)
		send_entries(feeder, list, MESSAGE_ADD);
}

static void on_state(void *context, const void *answer)
{
	const struct dataplane_state *state = answer;
	struct feeder *feeder = context;

	feeder->asking = false;
	if (!state) {
		feeder->phase = FEEDER_ASKING;
		return;
	}
	if (state->serving && !feeder->announced) {
		feeder->announced = true;
		feeder->serving();
	}
	if (feeder->phase == FEEDER_ASKING) {
		feeder->phase = state->serving ? FEEDER_LIVE : FEEDER_WAITING;
		feeder_advance(feeder);
		return;
	}
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		compare_counts(feeder, list, state->lists[list].entries);
}

void feeder_check(struct feeder *feeder)
{
	if (feeder->asking || feeder->phase != FEEDER_LIVE)
		return;
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		feeder->feeds[list].expected =
			feeder->feeds[list].snapshot_due ? 0 : feeder->lists[list].count;
	feeder->asking = link_ask(feeder->link, MESSAGE_GET_STATE, on_state, feeder);
}

void feeder_advance(struct feeder *feeder)
{
	bool starts = feeder->phase == FEEDER_WAITING && feeder->may_serve;

	if (!starts && feeder->phase != FEEDER_LIVE)
		return;
	for (enum list_id list = LIST_COUNT; list-- > 0;) /* sold-out flags first */
		if (feeder->feeds[list].snapshot_due && (starts || feeder->feeds[list].complete))
			send_snapshot(feeder, list);
	if (starts) {
		link_send(feeder->link, MESSAGE_SERVE, 0);
		feeder->phase = FEEDER_LIVE;
		feeder_check(feeder);
	}
}

bool feeder_is_current(const struct feeder *feeder)
{
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		if (feeder->feeds[list].snapshot_due)
			return false;
	return feeder->phase == FEEDER_LIVE;
}

static void on_connected(void *context)
{
	struct feeder *feeder = context;

	feeder->phase = FEEDER_ASKING;
	feeder->announced = false;
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		feeder->feeds[list].snapshot_due = true;
	feeder->asking = link_ask(feeder->link, MESSAGE_GET_STATE, on_state, feeder);
}

void feeder_init(struct feeder *feeder, struct event_base *loop, const char *socket_path,
		 const struct config *config, struct list lists[LIST_COUNT], void (*serving)(void))
{
	*feeder = (struct feeder){.lists = lists, .serving = serving};
	feeder->link = link_create(loop, socket_path, config, on_connected, feeder);
	for (enum list_id list = 0; list < LIST_COUNT; list++) {
		lists[list].observer = send_delta;
		lists[list].observer_context = feeder;
	}
}
