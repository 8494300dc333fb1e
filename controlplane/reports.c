/* The answers to `status`, `blocked`, `soldout` and `stock`. */
#include <unistd.h>

#include "controlplane/lists/overlaps.h"
#include "controlplane/observe/observe.h"
#include "controlplane/pools/report.h"
#include "controlplane/server.h"
#include "controlplane/text.h"

#define ROWS_PER_TURN 500

static json_t *describe_xdp(const struct port_state *state)
{
	if (state->xdp_mode == XDP_MODE_AUTO)
		return json_null();
	return json_pack("{ss sb ss}", "mode",
			 state->xdp_mode == XDP_MODE_NATIVE ? "native" : "generic", "zero_copy",
			 state->zero_copy, "answer_syns",
			 state->kernel_answers_syns ? "kernel" : "engine");
}

static json_t *describe_port(const struct port_settings *port, const struct port_state *state)
{
	const uint8_t *mac = state->mac;

	return json_pack("{so so so si sb sb sb so}", "device", text_json(span_of(port->device)),
			 "driver", text_json_format("%.32s", state->driver), "mac",
			 json_sprintf("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2],
				      mac[3], mac[4], mac[5]),
			 "queues", state->queues, "link_up", state->link_up, "rss", state->rss,
			 "checksum_offload", state->checksum_offload, "xdp", describe_xdp(state));
}

static json_t *describe_dataplane(const struct settings *settings,
				  const struct dataplane_state *state)
{
	json_t *lcores = json_array(), *ports = json_array();

	for (unsigned i = 0; i < settings->lcore_count; i++)
		json_array_append_new(lcores, json_integer(settings->lcore_cpus[i]));
	for (unsigned i = 0; i < settings->port_count; i++)
		json_array_append_new(ports, describe_port(&settings->ports[i], &state->ports[i]));
	return json_pack("{si sb so sb so}", "pid", state->pid, "serving", state->serving, "lcores",
			 lcores, "hugepages", state->hugepages, "ports", ports);
}

static json_t *describe_redis(const struct client *client)
{
	const struct redis_sync *redis = client->plane->redis;

	/* In sync before the dataplane was asked, so that it has applied what was read. */
	return json_pack("{sb sb sb sI ss? so}", "configured", redis != NULL, "in_sync",
			 client->was_in_sync && controlplane_is_in_sync(client->plane), "tracking",
			 redis && redis_sync_is_tracking(redis), "pending_writes",
			 (json_int_t)(redis ? redis_sync_pending_writes(redis) : 0), "topology",
			 redis ? redis_sync_topology(redis) : NULL, "masters",
			 redis ? redis_sync_describe_masters(redis) : json_array());
}

static json_t *describe_bans(const struct ban_fetcher *bans, const struct dataplane_state *state)
{
	return json_pack("{sI sI sI}", "addresses", (json_int_t)bans->addresses, "users",
			 (json_int_t)bans->users, "dropped",
			 (json_int_t)bans->dropped + (json_int_t)state->dropped_bans);
}

static json_t *describe_lists(const struct dataplane_state *state)
{
	json_t *lists = json_object();

	for (enum list_id list = 0; list < LIST_COUNT; list++)
		json_object_set_new(lists, list_names[list],
				    json_pack("{sI sI}", "entries",
					      (json_int_t)state->lists[list].entries, "rejected",
					      (json_int_t)state->lists[list].rejected));
	return lists;
}

static json_t *gather_warnings(const struct controlplane *plane,
			       const struct dataplane_state *state)
{
	json_t *warnings = json_array();

	for (unsigned i = 0; i < WARNINGS_MOST && state->warnings.texts[i][0]; i++)
		json_array_append_new(warnings, text_json_format("%.*s", WARNING_BYTES,
								 state->warnings.texts[i]));
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		if (plane->feeder.feeds[list].missing)
			json_array_append_new(warnings,
					      json_sprintf(LIST_FULL_FORMAT, list_names[list],
							   plane->feeder.feeds[list].missing,
							   list_size_settings[list]));
	overlaps_add_warnings(&plane->lists[LIST_BLACKLIST], plane->config->policy, warnings);
	leaving_add_warnings(&plane->leaving, warnings);
	fleet_add_warnings(plane->fleet, warnings);
	state_add_warnings(&plane->state, warnings);
	pools_add_warnings(plane->config->policy, &state->pools, warnings);
	if (plane->orders.problem[0])
		json_array_append_new(warnings, text_json(span_of(plane->orders.problem)));
	if (plane->redis)
		redis_sync_add_warnings(plane->redis, warnings);
	samples_add_warnings(plane->samples, warnings);
	for (unsigned i = 0; i < plane->config->warning_count; i++)
		json_array_append_new(warnings, text_json(span_of(plane->config->warnings[i])));
	return warnings;
}

static void on_state(void *context, const void *answer)
{
	const struct dataplane_state *state = answer;
	struct client *client = context;

	if (!state) {
		client_fail(client, DATAPLANE_RESTARTING);
		return;
	}
	client_answer(
		client,
		json_pack(
			"{so so so s{si} so so so so so}", "pools",
			pools_describe(json_object(), client->plane->config->policy, &state->pools),
			"orders", orders_describe(&client->plane->orders), "dataplane",
			describe_dataplane(&client->plane->config->settings, state), "controlplane",
			"pid", getpid(), "redis", describe_redis(client), "lists",
			describe_lists(state), "bans", describe_bans(&client->plane->bans, state),
			"fleet", fleet_describe(client->plane->fleet), "warnings",
			gather_warnings(client->plane, state)),
		state->serving ? NULL : json_string("not serving yet: the lists are loading"));
}

void report_status(struct client *client)
{
	client->was_in_sync = controlplane_is_in_sync(client->plane);
	client_ask(client, MESSAGE_GET_STATE, on_state);
}

/* Adds why and for how long the entry is blocked. */
static json_t *describe_block(json_t *row, const struct entry *entry)
{
	bool ends = entry->origins == 1u << ORIGIN_BAN;
	json_t *sources = json_array();

	for (enum origin origin = 0; origin < ORIGIN_COUNT; origin++)
		if (entry_has(entry, origin))
			json_array_append_new(sources, json_string(origin_names[origin]));
	json_object_set_new(row, "sources", sources);
	json_object_set_new(row, "until",
			    ends ? json_integer((entry->banned_until_ms + 999) / 1000)
				 : json_null());
	return row;
}

static json_t *describe_address(const struct entry *entry)
{
	struct prefix prefix = key_prefix(entry_key(entry));
	char text[ADDRESS_TEXT_BYTES];

	return describe_block(json_pack("{ss}", "address", prefix_format(&prefix, text)), entry);
}

static json_t *describe_stock(const struct key_template *template, const struct entry *entry)
{
	struct span item, slot;
	char name[KEY_NAME_BYTES];

	pair_key_split(entry_key(entry), &item, &slot);
	return json_pack("{so so sI}", "item", text_json(item), "key",
			 text_json(key_template_name(template, item, stock_slot_read(slot), name)),
			 "units", (json_int_t)entry->units);
}

static json_t *describe_entry(const struct controlplane *plane, enum list_id list,
			      const struct entry *entry)
{
	switch (list) {
	case LIST_BLACKLIST:
		return describe_address(entry);
	case LIST_BLOCKED_USERS:
		return describe_block(json_pack("{so}", "user", text_json(entry_key(entry))),
				      entry);
	case LIST_STOCK:
		return describe_stock(&plane->config->redis.stock_key, entry);
	default:
		return text_json(entry_key(entry));
	}
}

/* A few rows a turn, so that listing millions holds up nothing else. False after the last. */
static bool send_rows(struct client *client, enum list_id list)
{
	for (unsigned i = 0; i < ROWS_PER_TURN; i++) {
		const struct entry *entry = list_next(&client->plane->lists[list], &client->slot);

		if (!entry)
			return false;
		client_send_row(client, describe_entry(client->plane, list, entry));
	}
	return true;
}

static void send_rows_and_end(struct client *client, enum list_id list)
{
	const struct feed *feeds = client->plane->feeder.feeds;
	bool is_complete = feeds[list].complete &&
			   (list != LIST_BLOCKED_USERS || feeds[LIST_BLACKLIST].complete);

	if (!send_rows(client, list))
		client_answer(client, json_pack("{sb}", "complete", is_complete), NULL);
}

static void report_blocked_users(struct client *client)
{
	client->continue_rows = report_blocked_users;
	send_rows_and_end(client, LIST_BLOCKED_USERS);
}

void report_blocked(struct client *client)
{
	client->continue_rows = report_blocked;
	if (send_rows(client, LIST_BLACKLIST))
		return;
	client_send_row(client, json_null()); /* parts the addresses from the users */
	client->slot = 0;
	report_blocked_users(client);
}

void report_sold_out(struct client *client)
{
	client->continue_rows = report_sold_out;
	send_rows_and_end(client, LIST_SOLD_OUT);
}

void report_stock(struct client *client)
{
	client->continue_rows = report_stock;
	send_rows_and_end(client, LIST_STOCK);
}
