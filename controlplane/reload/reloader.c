#include "controlplane/reload/reloader.h"

#include <unistd.h>

#include "controlplane/observe/observe.h"
#include "controlplane/reload/parcel.h"
#include "controlplane/reload/word.h"
#include "controlplane/server.h"
#include "controlplane/text.h"

/* About a millisecond's work, so that a flag from Redis never waits behind a long list. */
#define DIFFERENCES_PER_TURN 2000
/* The feeder may be in the middle of a count, and must make a whole one after the changes. */
#define CONFIRMING_ROUNDS 2
#define LOOK_AT_REDIS_MS 10

struct waiter {
	struct waiter *next;
	struct client *client;
};

struct reloader {
	struct controlplane *plane;
	struct reload_channel channel;
	struct event *next_turn, *next_offer;

	/* A file may change once it has been read, so whoever asks meanwhile gets the next run. */
	bool is_running, is_wanted;
	struct waiter *served, *waiting;

	const struct parcel *parcel;
	int verdict_log; /* that came with the parcel, or -1 */
	size_t applied, added;
	size_t left[LIST_COUNT];     /* differences to apply */
	bool is_swapped[LIST_COUNT]; /* whole, for lack of room for the old and the new together */
	unsigned rounds;
};

static void say(const struct reloader *reloader, enum reload_word word)
{
	word_say(reloader->channel.socket, word, -1);
}

static void begin_if_wanted(struct reloader *reloader)
{
	if (reloader->is_running || !reloader->is_wanted)
		return;
	reloader->is_running = true;
	reloader->is_wanted = false;
	reloader->served = reloader->waiting;
	reloader->waiting = NULL;
	reloader->applied = reloader->added = reloader->rounds = 0;
	say(reloader, WORD_READ);
}

/* Takes over the JSON values, of which one is NULL. */
static void end(struct reloader *reloader, json_t *result, json_t *error)
{
	for (struct waiter *waiter; (waiter = reloader->served); free(waiter)) {
		reloader->served = waiter->next;
		client_answer(waiter->client, json_incref(result), json_incref(error));
	}
	json_decref(result);
	json_decref(error);
	if (reloader->parcel)
		parcel_close(reloader->channel.parcel_file, reloader->parcel);
	reloader->parcel = NULL;
	reloader->is_running = false;
	begin_if_wanted(reloader);
}

static void fail(struct reloader *reloader, const char *problem)
{
	char text[4 * CONFIG_MESSAGE_BYTES];

	log_error("not reloaded: %s", text_printable(span_of(problem), text, sizeof(text)));
	say(reloader, WORD_DISCARDED);
	if (reloader->verdict_log >= 0)
		close(reloader->verdict_log);
	end(reloader, NULL, text_json_format("not reloaded: %s", problem));
}

static json_t *gather_notes(const struct reloader *reloader)
{
	const struct feed *feeds = reloader->plane->feeder.feeds;
	const struct config *config = reloader->channel.config;
	char text[CONFIG_MESSAGE_BYTES];
	json_t *notes = json_array();

	for (unsigned i = 0; i < config->warning_count; i++) {
		log_warning("%s", text_printable(span_of(config->warnings[i]), text, sizeof(text)));
		json_array_append_new(notes, text_json(span_of(config->warnings[i])));
	}
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		if (feeds[list].missing)
			json_array_append_new(
				notes, json_sprintf(LIST_FULL_FORMAT, list_names[list],
						    feeds[list].missing, list_size_settings[list]));
	return notes;
}

static void succeed(struct reloader *reloader)
{
	size_t added = reloader->added, removed = reloader->applied - added;
	json_t *notes = gather_notes(reloader);
	json_t *message = text_json_format("reloaded %s; list entries: %zu added, %zu removed",
					   reloader->channel.config->path, added, removed);

	log_info("%s", json_string_value(message));
	end(reloader,
	    json_pack("{so sI sI so}", "message", message, "added", (json_int_t)added, "removed",
		      (json_int_t)removed, "notes", notes),
	    NULL);
}

static bool has_room_for_additions(const struct reloader *reloader, enum list_id list,
				   const struct list_state *held)
{
	const struct table_sizes *sizes = &reloader->channel.config->settings.tables;
	const struct difference_counts *counts = &reloader->parcel->by_list[list];
	bool blocks = list == LIST_BLACKLIST;

	return held->entries - held->cidrs + counts->added_addresses <=
		       (blocks ? sizes->blacklist_addresses : sizes->allowlist_entries) &&
	       held->cidrs + counts->added_cidrs <=
		       (blocks ? sizes->blacklist_cidrs : sizes->allowlist_entries);
}

/* Of one list, so that a swap ends before the next list's differences begin. */
static void apply_some_differences(struct reloader *reloader)
{
	const struct parcel *parcel = reloader->parcel;
	size_t end = MIN(parcel->difference_count, reloader->applied + DIFFERENCES_PER_TURN);
	enum list_id id = parcel_difference(parcel, reloader->applied).list;
	struct list *list = &reloader->plane->lists[id];
	struct feeder *feeder = &reloader->plane->feeder;

	/* What an earlier control plane left there cannot be replaced before Redis is read. */
	feeder->feeds[id].is_muted = reloader->is_swapped[id] && !feeder->feeds[id].snapshot_due;
	for (; reloader->applied < end; reloader->applied++, reloader->left[id]--) {
		struct list_difference difference = parcel_difference(parcel, reloader->applied);

		if (difference.list != id)
			break;
		if (difference.is_added)
			list_add(list, prefix_key(&difference.prefix), difference.origin);
		else
			list_remove(list, prefix_key(&difference.prefix), difference.origin);
		reloader->added += difference.is_added;
	}
	feeder->feeds[id].is_muted = false;
	if (reloader->left[id] == 0)
		feeder_replace(feeder, id);
}

static void take_turn(struct reloader *reloader);
TIMER_CALLBACK(on_next_turn, take_turn)

static void on_state(void *context, const void *answer)
{
	const struct dataplane_state *state = answer;
	struct reloader *reloader = context;

	for (enum list_id list = 0; state && reloader->applied == 0 && list < LIST_COUNT; list++)
		reloader->is_swapped[list] =
			!has_room_for_additions(reloader, list, &state->lists[list]);
	take_turn(reloader);
}

/* At the dataplane's pace. If it has ended, the next one gets everything before it serves. */
static void await_turn(struct reloader *reloader)
{
	if (!link_ask(reloader->plane->feeder.link, MESSAGE_GET_STATE, on_state, reloader))
		timer_start(reloader->next_turn, 0);
}

static void take_turn(struct reloader *reloader)
{
	struct feeder *feeder = &reloader->plane->feeder;

	if (feeder_is_busy_with(feeder, TRANSFER_SNAPSHOT)) {
		await_turn(reloader);
	} else if (reloader->applied < reloader->parcel->difference_count) {
		apply_some_differences(reloader);
		await_turn(reloader);
	} else if (reloader->rounds++ < CONFIRMING_ROUNDS) {
		feeder_check(feeder);
		await_turn(reloader);
	} else {
		succeed(reloader);
	}
}

/* Counters asked for earlier have been answered by now, and later ones are of the new policy. */
static void on_outcome(void *context, const void *answer)
{
	const struct reload_outcome *outcome = answer;
	struct reloader *reloader = context;

	if (!outcome || outcome->problem[0]) {
		fail(reloader, outcome ? outcome->problem : DATAPLANE_RESTARTING);
		return;
	}
	say(reloader, WORD_ADOPTED);
	parcel_deliver(reloader->parcel, reloader->channel.config);
	orders_follow_policy(&reloader->plane->orders);
	samples_switch_log(reloader->plane->samples, reloader->verdict_log);
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		reloader->left[list] = reloader->parcel->by_list[list].all;
	await_turn(reloader);
}

/* A rule that came before its sets would refuse users who have reserved. */
static void offer_policy(struct reloader *reloader)
{
	const struct parcel *parcel = reloader->parcel;
	struct redis_sync *redis = reloader->plane->redis;
	enum redis_readiness readiness =
		redis ? redis_sync_prepare(redis, parcel_policy(parcel)) : REDIS_PREPARED;

	if (readiness == REDIS_PREPARING)
		timer_start(reloader->next_offer, LOOK_AT_REDIS_MS);
	else if (readiness == REDIS_STALLED)
		fail(reloader, "a new `require` needs sets that cannot be read from Redis; see "
			       "`rushgate status`");
	else if (!link_ask_about(
			 reloader->plane->feeder.link, MESSAGE_RELOAD,
			 (struct span){(const char *)parcel_policy(parcel), parcel->policy_bytes},
			 on_outcome, reloader))
		fail(reloader, DATAPLANE_RESTARTING);
}
TIMER_CALLBACK(on_next_offer, offer_policy)

static void open_parcel(struct reloader *reloader)
{
	const struct parcel *parcel = reloader->parcel = parcel_open(reloader->channel.parcel_file);

	if (!parcel)
		fail(reloader, "no memory to hold a second configuration; free some");
	else if (parcel->problem[0])
		fail(reloader, parcel->problem);
	else
		offer_policy(reloader);
}

static void hear_supervisor(struct reloader *reloader)
{
	enum reload_word word;
	int descriptor;

	while (word_hear(reloader->channel.socket, &word, &descriptor)) {
		if (word == WORD_PACKED) {
			reloader->verdict_log = descriptor;
			open_parcel(reloader);
		} else {
			reloader->is_wanted = true;
		}
	}
	begin_if_wanted(reloader);
}
TIMER_CALLBACK(on_word, hear_supervisor)

void reload_for_client(struct client *client)
{
	struct reloader *reloader = client->plane->reloader;
	struct waiter *waiter = NEW(struct waiter);

	*waiter = (struct waiter){reloader->waiting, client};
	reloader->waiting = waiter;
	reloader->is_wanted = true;
	begin_if_wanted(reloader);
}

struct reloader *reloader_create(struct controlplane *plane, const struct reload_channel *channel)
{
	struct reloader *reloader = NEW(struct reloader);

	reloader->plane = plane;
	reloader->channel = *channel;
	reloader->next_turn = must_have(evtimer_new(plane->loop, on_next_turn, reloader));
	reloader->next_offer = must_have(evtimer_new(plane->loop, on_next_offer, reloader));
	event_add(must_have(event_new(plane->loop, channel->socket, EV_READ | EV_PERSIST, on_word,
				      reloader)),
		  NULL);
	return reloader;
}
