#include "controlplane/redis/station.h"

#define REDIRECT_PAUSE_MS 10 /* two nodes can each name the other for a while */
#define STREAM_POLL_MS 25
#define POLLED_STREAM_MEMBERS 10000

#define FOR_EACH_MIRROR(mirror, station)                            \
	for (struct mirror * (mirror) = (station)->lineage.mirrors; \
	     (mirror) < (station)->lineage.mirrors + (station)->lineage.mirror_count; (mirror)++)

static struct station *station_of(struct connection *worker)
{
	return CONTAINER_OF(worker, struct station, worker);
}

static void end_detour(struct station *station)
{
	station->importer = (struct redis_address){0};
	station->worker.is_asking = false;
}

void station_aim(struct station *station)
{
	const struct atlas *atlas = station->atlas;
	uint16_t index = atlas_owner(atlas, span_of(station->lineage.mirrors[0].key));
	struct redis_address owner = {0};

	if (index != ATLAS_NO_MASTER)
		owner = atlas->masters[index].address;
	if (station->worker.is_asking && !redis_address_equal(&owner, &station->owner)) {
		end_detour(station);
		connection_leave(&station->worker);
	}
	station->owner = owner;
	connection_aim(&station->worker, station->worker.is_asking ? &station->importer : &owner);
}

/* For any MOVED, and for an ASK about a mirror's own key: the keys beside it move on their own. */
static void redirect(struct connection *worker, const redisReply *reply)
{
	struct station *station = station_of(worker);
	struct redirection redirection;

	if (station->atlas->setup.topology != REDIS_CLUSTER ||
	    !redirection_read(reply, &worker->target, &redirection)) {
		connection_drop(worker, "it answers %.100s; try redis+cluster://", reply->str);
		return;
	}
	connection_leave(worker);
	end_detour(station);
	atlas_follow(station->atlas, &redirection);
	if (!redirection.is_lasting) {
		station->importer = redirection.node;
		worker->is_asking = true;
	}
	station_aim(station);
	timer_start(worker->timer, REDIRECT_PAUSE_MS);
}

static void on_probe(redisAsyncContext *context, void *reply, void *worker)
{
	if (connection_heard(context, reply) && reply_is_error(reply, "ASK "))
		redirect(worker, reply);
}

static void heartbeat(struct connection *worker)
{
	struct station *station = station_of(worker);
	const struct mirror *mirror = station->lineage.mirrors;

	connection_require_master(worker);
	lineage_renew(&station->lineage);
	/* No notice comes when the slot of a key that does not exist moves. */
	if (worker->expects_cluster)
		redisAsyncCommand(connection_for_key(worker), on_probe, worker, "%s %s",
				  mirror_size_command(mirror), mirror->key);
	connection_ping(worker);
}

static void opened(struct connection *worker)
{
	tracker_follow_leader(&station_of(worker)->tracker);
	lineage_ask(&station_of(worker)->lineage);
}

static void lost(struct connection *worker)
{
	struct station *station = station_of(worker);

	tracker_follow_leader(&station->tracker);
	lineage_connection_lost(&station->lineage);
	FOR_EACH_MIRROR (mirror, station)
		mirror_connection_lost(mirror);
	if (worker->is_asking && worker->problem[0]) {
		end_detour(station);
		station_aim(station);
	}
}

static void on_tracking_switched(void *context)
{
	struct station *station = context;

	timer_start(station->poll_timer, STREAM_POLL_MS);
	FOR_EACH_MIRROR (mirror, station) {
		mirror->tracked = station->tracker.is_on;
		mirror_refresh(mirror);
	}
}

/* Without tracking, this keeps other boxes' changes from waiting for a long set's next scan. */
static void poll_streams(struct station *station)
{
	if (station->tracker.is_on)
		return;
	FOR_EACH_MIRROR (mirror, station)
		if (mirror->stream.has_position && mirror->notes.members > POLLED_STREAM_MEMBERS)
			stream_follow(mirror);
	timer_start(station->poll_timer, STREAM_POLL_MS);
}
TIMER_CALLBACK(on_poll_timer, poll_streams)

static bool names_key(const redisReply *changed, const char *key)
{
	for (size_t i = 0; i < changed->elements; i++)
		if (changed->element[i]->str && strcmp(changed->element[i]->str, key) == 0)
			return true;
	return false;
}

static void take_notice(struct mirror *mirror, const redisReply *changed)
{
	bool is_flush = changed->type != REDIS_REPLY_ARRAY;
	bool is_recorded = !is_flush && names_key(changed, mirror->stream.key);
	/* Plain writes that keep the size can hide behind a record: too great a risk for flags. */
	bool record_suffices = is_recorded && mirror->list->id != LIST_SOLD_OUT;

	if (is_recorded)
		stream_follow(mirror);
	if (is_flush || (names_key(changed, mirror->key) && !record_suffices))
		mirror_refresh(mirror);
}

static void on_notice(void *context, const redisReply *changed)
{
	struct station *station = context;

	FOR_EACH_MIRROR (mirror, station)
		take_notice(mirror, changed);
}

void station_serve(struct station *station, struct mirror *mirrors, size_t count, char *lineage_key)
{
	connection_leave(&station->worker);
	free(station->lineage.key);
	station->lineage.key = lineage_key;
	station->lineage.mirrors = mirrors;
	station->lineage.mirror_count = count;
	station->tracker.prefix_count = 0;
	FOR_EACH_MIRROR (mirror, station) {
		mirror->connection = &station->worker;
		station->tracker.prefixes[station->tracker.prefix_count++] = mirror->key;
	}
}

void station_start(struct station *station, struct atlas *atlas)
{
	static const struct connection_role role = {opened, lost, heartbeat, redirect,
						    .retry_ms = 100};
	struct event_base *loop = atlas->setup.loop;

	station->atlas = atlas;
	connection_init(&station->worker, &atlas->setup, &role, NULL);
	station->tracker = (struct tracker){on_tracking_switched, on_notice, .context = station};
	tracker_start(&station->tracker, &station->worker);
	station->lineage.connection = &station->worker;
	lineage_start(&station->lineage, loop);
	station->poll_timer = must_have(evtimer_new(loop, on_poll_timer, station));
	timer_start(station->poll_timer, STREAM_POLL_MS);
}
