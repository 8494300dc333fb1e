/*
 * The requests that change a list. An addition is first tried on the dataplane, so that one that
 * finds the table full changes nothing anywhere. The answer waits for the dataplane, and briefly
 * for Redis, or else for the disk.
 */
#include "controlplane/config/syntax.h"
#include "controlplane/server.h"
#include "controlplane/text.h"

#define REDIS_PATIENCE_MS 1000
#define DISK_PATIENCE_MS 1000
#define LOOK_MS 2
#define MAX_DURATION_MS (UINT64_C(1) << 42)
#define NAME_BYTES (4 * POLICY_MAX_ITEM_BYTES + 8)

static const char *name_of(enum list_id list, struct span key, char name[NAME_BYTES])
{
	if (!list_holds_prefixes(list))
		return text_printable(key, name, NAME_BYTES);

	struct prefix prefix = key_prefix(key);
	return prefix_format(&prefix, name);
}

static bool awaits_redis(const struct client *client)
{
	const struct entry *entry = table_find(&client->plane->lists[client->change.list].table,
					       change_key(&client->change));

	return client->plane->redis && entry &&
	       (entry->pins[ORIGIN_SET] || entry->pins[ORIGIN_BAN]);
}

static struct saver *saver_of(const struct client *client)
{
	return &client->plane->state.savers[client->change.list];
}

static bool is_only_in_memory(const struct client *client)
{
	return (!client->plane->redis || awaits_redis(client)) &&
	       saver_of(client)->saved_revision < client->revision;
}

/* NULL when nothing blocks the prefix any more. */
static json_t *explain_remaining_block(const struct client *client, const char *name)
{
	struct prefix prefix = key_prefix(change_key(&client->change));
	const struct entry *cover = list_find_cover(&client->plane->lists[LIST_BLACKLIST], &prefix);
	char cover_name[NAME_BYTES];

	if (!cover)
		return NULL;
	return text_json_format(
		"%s is still blocked by %s%s", name,
		name_of(LIST_BLACKLIST, entry_key(cover), cover_name),
		entry_has(cover, ORIGIN_FILE)
			? " in a list file; remove it there and reload, or allowlist the address"
		: entry_has(cover, ORIGIN_CONFIG) ? " in the configuration; remove it there and "
						    "reload, or allowlist the address"
						  : "; unblock that, or allowlist the address");
}

static void add_block_notes(const struct client *client, json_t *notes)
{
	const struct change *change = &client->change;
	const struct list *lists = client->plane->lists;
	struct prefix prefix = key_prefix(change_key(change));
	const struct entry *allowed = list_find_cover(&lists[LIST_ALLOWLIST], &prefix);
	char name[NAME_BYTES];

	if (allowed)
		json_array_append_new(
			notes, json_sprintf("it is served all the same: the allowlist has %s",
					    name_of(LIST_ALLOWLIST, entry_key(allowed), name)));
}

static void add_ban_note(const struct client *client, json_t *notes)
{
	const struct change *change = &client->change;
	const struct entry *entry =
		list_find(&client->plane->lists[change->list], change_key(change));

	if (change->kind == CHANGE_BAN && entry &&
	    (entry->origins != 1u << ORIGIN_BAN || entry->banned_until_ms > change->until_ms))
		json_array_append_new(notes,
				      json_string("an earlier block lasts longer, and stays"));
}

static void add_stock_note(const struct client *client, json_t *notes)
{
	const struct redis_config *redis = &client->plane->config->redis;
	char text[LIST_MAX_KEY_BYTES];
	const struct entry *stock = list_find(&client->plane->lists[LIST_STOCK],
					      stock_key_make(change_key(&client->change), 0, text));

	if (!key_template_slot_mask(&redis->stock_key) &&
	    (stock ? stock->units == 0 : redis->missing_is_sold_out))
		json_array_append_new(notes, json_string("it is refused all the same, until the "
							 "shop gives it stock in Redis"));
}

static const char *outcome_of(const struct client *client)
{
	bool is_item = client->change.list == LIST_SOLD_OUT;

	if (client->change.kind != CHANGE_REMOVE)
		return is_item ? "is sold out" : "is blocked";
	if (client->was_listed)
		return is_item ? "is on sale again" : "is unblocked";
	if (client->change.list == LIST_BLOCKED_USERS)
		return "was not blocked";
	return is_item ? "was not sold out" : "was not on the blacklist";
}

static void answer(struct client *client)
{
	const struct change *change = &client->change;
	bool pending = awaits_redis(client);
	char name[NAME_BYTES];

	name_of(change->list, change_key(change), name);
	json_t *error = client->request.kind == REQUEST_UNBLOCK
				? explain_remaining_block(client, name)
				: NULL;
	if (error) {
		client_answer(client, NULL, error);
		return;
	}

	json_t *notes = json_array();
	if (client->request.kind == REQUEST_BLOCK)
		add_block_notes(client, notes);
	if (client->request.kind == REQUEST_RESTOCK)
		add_stock_note(client, notes);
	add_ban_note(client, notes);
	if (pending)
		json_array_append_new(notes,
				      json_string("Redis does not have this change yet; it will "
						  "be written as soon as Redis takes it"));
	if (is_only_in_memory(client))
		json_array_append_new(notes, json_string("it is not saved yet, and a restart would "
							 "lose it; see `rushgate status`"));

	char until[TEXT_UNTIL_BYTES] = "";
	if (change->kind == CHANGE_BAN)
		text_until(change->until_ms, until);
	client_answer(client,
		      json_pack("{so sb so}", "message",
				text_json_format("%s%s %s%s",
						 change->list == LIST_BLOCKED_USERS ? "user " : "",
						 name, outcome_of(client), until),
				"in_redis", client->plane->redis && !pending, "notes", notes),
		      NULL);
}

static void wait_until_safe(struct client *client);
TIMER_CALLBACK(on_look_again, wait_until_safe)

static void wait_until_safe(struct client *client)
{
	int64_t late_ms = monotonic_ms() - client->deadline_ms;

	if (!awaits_redis(client) || !redis_sync_is_connected(client->plane->redis) ||
	    late_ms >= 0) {
		if (!is_only_in_memory(client) || saver_of(client)->problem[0] ||
		    late_ms >= DISK_PATIENCE_MS) {
			answer(client);
			return;
		}
		saver_hurry(saver_of(client), client->revision);
	}
	event_base_once(client->plane->loop, -1, EV_TIMEOUT, on_look_again, client,
			&(struct timeval){0, LOOK_MS * 1000});
}

/* If the dataplane ended instead, the next one has the change before it serves. */
static void on_applied(void *client, const void *state)
{
	(void)state;
	wait_until_safe(client);
}

static void commit(struct client *client)
{
	struct controlplane *plane = client->plane;
	const struct change *change = &client->change;

	/* Until Redis is read, only the dataplane knows. */
	client->was_listed = list_find(&plane->lists[change->list], change_key(change)) ||
			     !plane->feeder.feeds[change->list].complete;
	client->deadline_ms = monotonic_ms() + REDIS_PATIENCE_MS;
	controlplane_change(plane, change);
	client->revision = plane->lists[change->list].revision;
	if (!link_ask(plane->feeder.link, MESSAGE_GET_STATE, on_applied, client))
		wait_until_safe(client);
}

static void before_trial(void *context, const void *answered)
{
	const struct dataplane_state *state = answered;
	struct client *client = context;

	if (state)
		client->rejected_before = state->lists[client->change.list].rejected;
}

static void after_trial(void *context, const void *answered)
{
	const struct dataplane_state *state = answered;
	struct client *client = context;
	enum list_id list = client->change.list;
	struct span key = change_key(&client->change);

	if (!state) {
		client_fail(client, DATAPLANE_RESTARTING);
	} else if (state->lists[list].rejected == client->rejected_before) {
		commit(client);
	} else {
		/* During a snapshot, one of the list's two copies may have taken it. */
		if (!list_find(&client->plane->lists[list], key))
			link_send_entry(client->plane->feeder.link, MESSAGE_REMOVE, list, key);
		client_fail(client, "the %s table is full; remove entries, or raise %s and restart",
			    list_names[list], list_size_settings[list]);
	}
}

static void begin(struct client *client, enum list_id list, enum change_kind kind, struct span key)
{
	struct controlplane *plane = client->plane;

	client->change.list = list;
	client->change.kind = kind;
	change_set_key(&client->change, key);
	if (plane->redis && !redis_sync_room(plane->redis)) {
		client_fail(client, "too many changes are waiting for Redis; bring it back first");
	} else if (kind == CHANGE_REMOVE) {
		commit(client);
	} else {
		link_ask(plane->feeder.link, MESSAGE_GET_STATE, before_trial, client);
		link_send_entry(plane->feeder.link, MESSAGE_ADD, list, key);
		client_ask(client, MESSAGE_GET_STATE, after_trial);
	}
}

static void begin_block(struct client *client, enum list_id list, bool undoes, struct span key)
{
	uint64_t duration_ms = client->request.duration_ms;

	client->change.until_ms = unix_time_ms() + (int64_t)MIN(duration_ms, MAX_DURATION_MS);
	begin(client, list, undoes ? CHANGE_REMOVE : duration_ms ? CHANGE_BAN : CHANGE_ADD, key);
}

void edit_blacklist(struct client *client)
{
	const struct request *request = &client->request;
	struct prefix prefix;

	if (list_entry_parse(request_argument(request), &prefix))
		begin_block(client, LIST_BLACKLIST, request->kind == REQUEST_UNBLOCK,
			    prefix_key(&prefix));
	else
		client_fail(client, "not an address or CIDR");
}

void edit_blocked_users(struct client *client)
{
	const struct request *request = &client->request;

	if (request->argument_length == 0)
		client_fail(client, "the user is empty");
	else
		begin_block(client, LIST_BLOCKED_USERS, request->kind == REQUEST_UNBLOCK_USER,
			    request_argument(request));
}

void edit_sold_out(struct client *client)
{
	const struct request *request = &client->request;

	if (request->argument_length == 0)
		client_fail(client, "the item is empty");
	else
		begin(client, LIST_SOLD_OUT,
		      request->kind == REQUEST_RESTOCK ? CHANGE_REMOVE : CHANGE_ADD,
		      request_argument(request));
}
