#include "controlplane/feeder.h"

#include "common/log.h"
#include "controlplane/fleet/fleet.h"
#include "controlplane/pools/orders.h"

/* About a millisecond's work for either process, which is all that a flag may wait behind. */
#define PAGE_ENTRIES 2000

const char *const list_size_settings[LIST_COUNT] = {
	[LIST_BLACKLIST] = "dataplane.tables.blacklist_addresses or blacklist_cidrs",
	[LIST_ALLOWLIST] = "dataplane.tables.allowlist_entries",
	[LIST_SOLD_OUT] = "dataplane.tables.sold_out_items",
	[LIST_BLOCKED_USERS] = "dataplane.tables.blocked_users",
	[LIST_RESERVED] = "dataplane.tables.reservations",
	[LIST_BOUGHT] = "dataplane.tables.purchases",
	[LIST_STOCK] = "dataplane.tables.stock_keys",
};

static void send_entry(struct link *link, enum message_type type, const struct list *list,
		       struct span key)
{
	if (list->id != LIST_STOCK) {
		link_send_entry(link, type, list->id, key);
		return;
	}

	const struct entry *entry = list_find(list, key);
	link_send_stock(link, type, key, entry ? (uint32_t)entry->units : 0);
}

static void send_delta(void *context, const struct list *list, struct span key, bool present)
{
	struct feeder *feeder = context;
	struct feed *feed = &feeder->feeds[list->id];

	if (feed->is_muted) {
		feed->lags = true;
		/* It would send what is to wait. */
		if (feed->transfer == TRANSFER_REFILL)
			feed->transfer = TRANSFER_NONE;
	}
	if (feeder->phase != FEEDER_LIVE || feed->is_muted)
		return;
	feed->freed_room |= !present;
	send_entry(feeder->link, present ? MESSAGE_ADD : MESSAGE_REMOVE, list, key);
}

/* What changes behind the walk goes out as a delta, which a snapshot under way gets too. */
static void send_page(struct feeder *feeder, enum list_id list)
{
	struct feed *feed = &feeder->feeds[list];
	bool is_snapshot = feed->transfer == TRANSFER_SNAPSHOT;

	for (unsigned i = 0; i < PAGE_ENTRIES && feed->transfer; i++) {
		const struct entry *entry = list_next(&feeder->lists[list], &feed->slot);

		if (entry)
			send_entry(feeder->link,
				   is_snapshot ? MESSAGE_SNAPSHOT_ENTRIES : MESSAGE_ADD,
				   &feeder->lists[list], entry_key(entry));
		else
			feed->transfer = TRANSFER_NONE;
	}
	if (is_snapshot && !feed->transfer) {
		link_send(feeder->link, MESSAGE_SNAPSHOT_COMMIT, list);
		feed->snapshot_due = false;
	}
}

static void lose_dataplane(struct feeder *feeder)
{
	feeder->phase = FEEDER_ASKING;
	for (enum list_id list = 0; list < LIST_COUNT; list++) {
		feeder->feeds[list].transfer = TRANSFER_NONE;
		feeder->feeds[list].snapshot_due = true;
	}
}

static void send_pages(struct feeder *feeder);

static void on_page_taken(void *context, const void *answer)
{
	struct feeder *feeder = context;

	feeder->awaits_page = false;
	if (answer)
		send_pages(feeder);
	else
		lose_dataplane(feeder);
}

/* The next ones wait for an answer, or a flag would queue behind them all in the socket. */
static void send_pages(struct feeder *feeder)
{
	if (feeder->awaits_page || !(feeder_is_busy_with(feeder, TRANSFER_SNAPSHOT) ||
				     feeder_is_busy_with(feeder, TRANSFER_REFILL)))
		return;
	for (unsigned i = 0; i < LIST_COUNT; i++)
		send_page(feeder, lists_by_urgency[i]);
	feeder->awaits_page = link_ask(feeder->link, MESSAGE_GET_STATE, on_page_taken, feeder);
	if (!feeder->awaits_page)
		lose_dataplane(feeder);
}

static void begin_transfer(struct feeder *feeder, enum list_id list, enum transfer transfer)
{
	struct feed *feed = &feeder->feeds[list];

	feed->transfer = transfer;
	feed->slot = 0;
	feed->freed_room = false;
	if (transfer == TRANSFER_SNAPSHOT) {
		feed->lags = false;
		link_send(feeder->link, MESSAGE_SNAPSHOT_BEGIN, list);
	}
}

static bool awaits_snapshot(const struct feed *feed)
{
	return feed->snapshot_due || feed->lags || feed->transfer == TRANSFER_SNAPSHOT;
}

static void compare_counts(struct feeder *feeder, enum list_id list, uint64_t held)
{
	struct feed *feed = &feeder->feeds[list];
	size_t missing = feed->expected - MIN(held, feed->expected);

	if (missing && !feed->missing)
		log_warning(LIST_FULL_FORMAT, list_names[list], missing, list_size_settings[list]);
	feed->missing = missing;
	if (missing && feed->freed_room && !feed->transfer && !awaits_snapshot(feed))
		begin_transfer(feeder, list, TRANSFER_REFILL);
}

static void on_state(void *context, const void *answer)
{
	const struct dataplane_state *state = answer;
	struct feeder *feeder = context;

	feeder->asking = false;
	if (!state) {
		lose_dataplane(feeder);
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
	send_pages(feeder);
}

void feeder_check(struct feeder *feeder)
{
	if (feeder->asking || feeder->phase != FEEDER_LIVE)
		return;
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		feeder->feeds[list].expected =
			awaits_snapshot(&feeder->feeds[list]) ? 0 : feeder->lists[list].count;
	feeder->asking = link_ask(feeder->link, MESSAGE_GET_STATE, on_state, feeder);
}

/* Unpaced, since nothing is served until the lists are there. */
static void start_dataplane(struct feeder *feeder)
{
	for (enum list_id list = 0; list < LIST_COUNT; list++) {
		begin_transfer(feeder, list, TRANSFER_SNAPSHOT);
		while (feeder->feeds[list].transfer)
			send_page(feeder, list);
	}
	link_send(feeder->link, MESSAGE_SERVE, 0);
	feeder->phase = FEEDER_LIVE;
	feeder_check(feeder);
}

void feeder_advance(struct feeder *feeder)
{
	if (feeder->phase == FEEDER_WAITING && feeder->may_serve)
		start_dataplane(feeder);
	if (feeder->phase != FEEDER_LIVE)
		return;
	for (enum list_id list = 0; list < LIST_COUNT; list++) {
		const struct feed *feed = &feeder->feeds[list];

		if (feed->snapshot_due && feed->complete && !feed->transfer)
			begin_transfer(feeder, list, TRANSFER_SNAPSHOT);
	}
	send_pages(feeder);
}

void feeder_replace(struct feeder *feeder, enum list_id list)
{
	if (feeder->feeds[list].lags && !feeder->feeds[list].snapshot_due) {
		begin_transfer(feeder, list, TRANSFER_SNAPSHOT);
		send_pages(feeder);
	}
}

bool feeder_is_busy_with(const struct feeder *feeder, enum transfer transfer)
{
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		if (feeder->feeds[list].transfer == transfer)
			return true;
	return false;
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

	lose_dataplane(feeder);
	feeder->announced = false;
	orders_send(feeder->orders);
	fleet_greet_dataplane(feeder->fleet);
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
