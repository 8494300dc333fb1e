/* The answers to `status`, `blocked` and `soldout`. */
#include <unistd.h>

#include "controlplane/lists/overlaps.h"
#include "controlplane/observe/observe.h"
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
	return json_pack("{sb sb sb sI}", "configured", redis != NULL, "in_sync",
			 client->was_in_sync && controlplane_is_in_sync(client->plane), "tracking",
			 redis && redis_sync_is_tracking(redis), "pending_writes",
			 (json_int_t)(redis ? redis_sync_pending_writes(redis) : 0));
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
	state_add_warnings(&plane->state, warnings);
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
		json_pack("{so s{si} so so so}", "dataplane",
			  describe_dataplane(&client->plane->config->settings, state),
			  "controlplane", "pid", getpid(), "redis", describe_redis(client), "lists",
			  describe_lists(state), "warnings", gather_warnings(client->plane, state)),
		state->serving ? NULL : json_string("not serving yet: the lists are loading"));
}

void report_status(struct client *client)
{
	client->was_in_sync = controlplane_is_in_sync(client->plane);
	client_ask(client, MESSAGE_GET_STATE, on_state);
}

static json_t *describe_block(const struct entry *entry)
{
	struct prefix prefix = key_prefix(entry_key(entry));
	bool ends = entry->origins == 1u << ORIGIN_BAN;
	json_t *sources = json_array();
	char text[ADDRESS_TEXT_BYTES];

	for (enum origin origin = 0; origin < ORIGIN_COUNT; origin++)
		if (entry_has(entry, origin))
			json_array_append_new(sources, json_string(origin_names[origin]));
	return json_pack("{ss so so}", "address", prefix_format(&prefix, text), "sources", sources,
			 "until",
			 ends ? json_integer((entry->banned_until_ms + 999) / 1000) : json_null());
}

/* A few rows a turn, so that listing millions holds up nothing else. */
static void send_rows(struct client *client, enum list_id list)
{
	const struct controlplane *plane = client->plane;

	for (unsigned i = 0; i < ROWS_PER_TURN; i++) {
		const struct entry *entry = list_next(&plane->lists[list], &client->slot);

		if (!entry) {
			client_answer(
				client,
				json_pack("{sb}", "complete", plane->feeder.feeds[list].complete),
				NULL);
			return;
		}
		client_send_row(client, list == LIST_SOLD_OUT ? text_json(entry_key(entry))
							      : describe_block(entry));
	}
}

void report_blocked(struct client *client)
{
	client->continue_rows = report_blocked;
	send_rows(client, LIST_BLACKLIST);
}

void report_sold_out(struct client *client)
{
	client->continue_rows = report_sold_out;
	send_rows(client, LIST_SOLD_OUT);
}
