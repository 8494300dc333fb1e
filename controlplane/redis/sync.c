#include "controlplane/redis/sync.h"

#include "controlplane/redis/lineage.h"
#include "controlplane/text.h"

#define FIRST_LOAD_PATIENCE_MS 2000
#define OUTAGE_LOG_MS 10000 /* between two causes of one outage */
#define STREAM_POLL_MS 25
#define POLLED_STREAM_MEMBERS 10000

static const struct {
	const char *name;
	enum list_id list;
	enum origin origin;
} keys[] = {
	{"soldout", LIST_SOLD_OUT, ORIGIN_SET},
	{"allowlist", LIST_ALLOWLIST, ORIGIN_SET},
	{"blacklist", LIST_BLACKLIST, ORIGIN_SET},
	{"bans", LIST_BLACKLIST, ORIGIN_BAN},
};

struct redis_sync {
	struct connection worker;
	struct connection tracker;
	struct mirror mirrors[ARRAY_LENGTH(keys)];
	struct lineage lineage;
	void (*progressed)(void *context);
	void *context;
	bool tracking;
	struct event *poll_timer;
	int64_t read_ms;                      /* when every key was last known to have been read */
	char outage[2 * REDIS_PROBLEM_BYTES]; /* empty while connected */
	char logged_cause[REDIS_PROBLEM_BYTES];
	int64_t logged_ms;
};

#define FOR_EACH_MIRROR(mirror, sync)                                    \
	for (__typeof__ (&(sync)->mirrors[0])(mirror) = (sync)->mirrors; \
	     (mirror) < (sync)->mirrors + ARRAY_LENGTH(keys); (mirror)++)

static bool has_read_all(const struct redis_sync *sync)
{
	FOR_EACH_MIRROR (mirror, sync)
		if (!mirror->loaded || mirror->read_problem[0] || mirror->restore.due)
			return false;
	return true;
}

static int64_t last_read_ms(const struct redis_sync *sync)
{
	return has_read_all(sync) ? sync->worker.heard_ms : sync->read_ms;
}

static void worker_heartbeat(struct connection *worker)
{
	struct redis_sync *sync = CONTAINER_OF(worker, struct redis_sync, worker);

	sync->read_ms = last_read_ms(sync);
	connection_require_master(worker);
	lineage_renew(&sync->lineage);
	connection_ping(worker);
}

static void worker_opened(struct connection *worker)
{
	struct redis_sync *sync = CONTAINER_OF(worker, struct redis_sync, worker);

	if (sync->outage[0])
		log_info("connected to Redis");
	sync->outage[0] = '\0';
	connection_hurry(&sync->tracker);
	lineage_ask(&sync->lineage);
}

static void worker_lost(struct connection *worker)
{
	struct redis_sync *sync = CONTAINER_OF(worker, struct redis_sync, worker);
	bool is_news = !sync->outage[0] || (strcmp(sync->logged_cause, worker->problem) != 0 &&
					    monotonic_ms() - sync->logged_ms >= OUTAGE_LOG_MS);
	char port[sizeof(" port 65535")] = "";

	sync->read_ms = last_read_ms(sync);
	if (worker->config->port)
		snprintf(port, sizeof(port), " port %u", worker->config->port);
	snprintf(sync->outage, sizeof(sync->outage),
		 "no connection to Redis at %.255s%s: %s; the lists stay as they are; check Redis "
		 "and redis.url",
		 worker->config->host, port, worker->problem);
	if (is_news) {
		log_warning("%s", sync->outage);
		memcpy(sync->logged_cause, worker->problem, sizeof(sync->logged_cause));
		sync->logged_ms = monotonic_ms();
	}
	/* The next attempt may reach another server. */
	connection_drop(&sync->tracker, "its leader is lost");
	lineage_connection_lost(&sync->lineage);
	FOR_EACH_MIRROR (mirror, sync)
		mirror_connection_lost(mirror);
}

/* Either way the keys are read again, since a change may have gone unreported in between. */
static void set_tracking(struct connection *tracker, bool tracking)
{
	struct redis_sync *sync = CONTAINER_OF(tracker, struct redis_sync, tracker);

	if (sync->tracking == tracking)
		return;
	sync->tracking = tracking;
	timer_start(sync->poll_timer, STREAM_POLL_MS);
	FOR_EACH_MIRROR (mirror, sync) {
		mirror->tracked = tracking;
		mirror_refresh(mirror);
	}
}

/* Without tracking, this keeps other boxes' changes from waiting for a long set's next scan. */
static void poll_streams(struct redis_sync *sync)
{
	if (sync->tracking)
		return;
	FOR_EACH_MIRROR (mirror, sync)
		if (mirror->stream.has_position && mirror->notes.members > POLLED_STREAM_MEMBERS)
			stream_follow(mirror);
	timer_start(sync->poll_timer, STREAM_POLL_MS);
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

static void on_notice(redisAsyncContext *context, void *answer, void *unused)
{
	struct connection *tracker = connection_heard(context, answer);
	const redisReply *reply = answer;

	(void)unused;
	if (!tracker || reply->type != REDIS_REPLY_ARRAY || reply->elements != 3)
		return;
	if (reply->element[2]->type == REDIS_REPLY_INTEGER) {
		set_tracking(tracker, true); /* the subscription is confirmed */
		return;
	}

	struct redis_sync *sync = CONTAINER_OF(tracker, struct redis_sync, tracker);
	FOR_EACH_MIRROR (mirror, sync)
		take_notice(mirror, reply->element[2]);
}

static void subscribe(struct connection *tracker)
{
	redisAsyncCommand(tracker->context, on_notice, NULL, "SUBSCRIBE __redis__:invalidate");
}

/* hiredis never reports the answer to a PING on a subscribed connection. */
static void tracker_heartbeat(struct connection *tracker)
{
	if (CONTAINER_OF(tracker, struct redis_sync, tracker)->tracking)
		subscribe(tracker);
}

static void on_tracking(redisAsyncContext *context, void *answer, void *unused)
{
	struct connection *tracker = connection_heard(context, answer);
	const redisReply *reply = answer;

	(void)unused;
	if (tracker && reply->type == REDIS_REPLY_STATUS)
		subscribe(tracker);
	else if (tracker)
		connection_drop(tracker, "CLIENT TRACKING is refused");
}

/* Redirected to itself, so that one socket's health covers the tracking and the subscription. */
static void on_client_id(redisAsyncContext *context, void *answer, void *unused)
{
	struct connection *tracker = connection_heard(context, answer);
	const redisReply *reply = answer;

	(void)unused;
	if (!tracker)
		return;
	if (reply->type != REDIS_REPLY_INTEGER) {
		connection_drop(tracker, "CLIENT ID is refused");
		return;
	}

	char id[24];
	const char *words[6 + 2 * ARRAY_LENGTH(keys)] = {"CLIENT",   "TRACKING", "on",
							 "REDIRECT", id,         "BCAST"};
	int count = 6;

	snprintf(id, sizeof(id), "%lld", reply->integer);
	FOR_EACH_MIRROR (mirror, CONTAINER_OF(tracker, struct redis_sync, tracker)) {
		words[count++] = "PREFIX";
		words[count++] = mirror->key;
	}
	redisAsyncCommandArgv(context, on_tracking, NULL, count, words, NULL);
}

static void tracker_opened(struct connection *tracker)
{
	redisAsyncCommand(tracker->context, on_client_id, NULL, "CLIENT ID");
}

static void tracker_lost(struct connection *tracker)
{
	set_tracking(tracker, false);
}

static void on_progress(void *context)
{
	struct redis_sync *sync = context;

	lineage_advance(&sync->lineage);
	sync->progressed(sync->context);
}

static char *joined(const char *start, const char *end)
{
	char *text;

	return must_have(asprintf(&text, "%s%s", start, end) < 0 ? NULL : text);
}

struct redis_sync *redis_sync_create(struct event_base *loop, const struct redis_config *config,
				     struct list lists[LIST_COUNT],
				     void (*progressed)(void *context), void *context)
{
	static const struct connection_role worker = {worker_opened, worker_lost, worker_heartbeat,
						      .retry_ms = 100};
	static const struct connection_role tracker = {tracker_opened, tracker_lost,
						       tracker_heartbeat, .retry_ms = 5000};
	struct redis_sync *sync = NEW(struct redis_sync);

	sync->progressed = progressed;
	sync->context = context;
	sync->read_ms = monotonic_ms();
	for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
		char *key = joined(config->prefix, keys[i].name);

		sync->mirrors[i] = (struct mirror){
			.key = key,
			.list = &lists[keys[i].list],
			.origin = keys[i].origin,
			.connection = &sync->worker,
			.progressed = on_progress,
			.context = sync,
			.stream.key = joined(key, STREAM_SUFFIX),
		};
		mirror_start(&sync->mirrors[i], loop);
	}
	sync->lineage = (struct lineage){joined(config->prefix, "servers"), &sync->worker,
					 sync->mirrors, .mirror_count = ARRAY_LENGTH(keys)};
	lineage_start(&sync->lineage, loop);
	sync->poll_timer = must_have(evtimer_new(loop, on_poll_timer, sync));
	timer_start(sync->poll_timer, STREAM_POLL_MS);
	connection_init(&sync->worker, loop, config, &worker, NULL);
	connection_init(&sync->tracker, loop, config, &tracker, &sync->worker);
	return sync;
}

void redis_sync_write(struct redis_sync *sync, const struct change *change)
{
	FOR_EACH_MIRROR (mirror, sync)
		if (mirror->list->id == change->list && change_touches(change, mirror->origin))
			writes_add(mirror, change);
}

size_t redis_sync_pending_writes(const struct redis_sync *sync)
{
	size_t count = 0;

	FOR_EACH_MIRROR (mirror, sync)
		count += mirror->write_count;
	return count;
}

void redis_sync_visit_pending(const struct redis_sync *sync, enum list_id list,
			      pending_visitor *visit, void *context)
{
	const struct queued_write *write;

	FOR_EACH_MIRROR (mirror, sync)
		if (mirror->list->id == list)
			STAILQ_FOREACH (write, &mirror->writes, in_mirror)
				visit(context, &write->change, mirror->origin);
}

bool redis_sync_has_room(const struct redis_sync *sync)
{
	return redis_sync_pending_writes(sync) < MIRROR_MAX_WRITES;
}

bool redis_sync_has_loaded(const struct redis_sync *sync, enum list_id list)
{
	FOR_EACH_MIRROR (mirror, sync)
		if (mirror->list->id == list && !mirror->was_ever_loaded)
			return false;
	return true;
}

bool redis_sync_is_loading(const struct redis_sync *sync)
{
	FOR_EACH_MIRROR (mirror, sync)
		if (!mirror->was_ever_loaded &&
		    monotonic_ms() - mirror->last_page_ms < FIRST_LOAD_PATIENCE_MS)
			return true;
	return false;
}

bool redis_sync_is_connected(const struct redis_sync *sync)
{
	return sync->worker.open;
}

bool redis_sync_is_tracking(const struct redis_sync *sync)
{
	return sync->tracking;
}

bool redis_sync_is_current(const struct redis_sync *sync)
{
	return has_read_all(sync) && !redis_sync_pending_writes(sync);
}

int64_t redis_sync_age_ms(const struct redis_sync *sync)
{
	return monotonic_ms() - last_read_ms(sync);
}

static void add_warning(json_t *warnings, const char *text)
{
	if (*text)
		json_array_append_new(warnings, text_json(span_of(text)));
}

void redis_sync_add_warnings(const struct redis_sync *sync, json_t *warnings)
{
	char text[REDIS_PROBLEM_BYTES];

	add_warning(warnings, sync->outage);
	add_warning(warnings, sync->lineage.problem);
	FOR_EACH_MIRROR (mirror, sync) {
		add_warning(warnings, mirror->read_problem);
		add_warning(warnings, mirror->write_problem);
		add_warning(warnings, mirror->restore.problem);
		add_warning(warnings, mirror->stream.problem);
		if (mirror_describe_bad_members(mirror, text))
			add_warning(warnings, text);
	}
}
