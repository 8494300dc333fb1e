#include "controlplane/redis/sync.h"

#include "common/rule_uses.h"
#include "controlplane/redis/discovery.h"
#include "controlplane/redis/station.h"
#include "controlplane/text.h"

#define FIRST_LOAD_PATIENCE_MS 2000
#define LOOK_MS 100

static const struct {
	const char *name;
	enum list_id list;
	enum origin origin;
} keys[] = {
	{"soldout", LIST_SOLD_OUT, ORIGIN_SET},
	{"allowlist", LIST_ALLOWLIST, ORIGIN_SET},
	{"blacklist", LIST_BLACKLIST, ORIGIN_SET},
	{"bans", LIST_BLACKLIST, ORIGIN_BAN},
	{"blocked_users", LIST_BLOCKED_USERS, ORIGIN_SET},
	{"user_bans", LIST_BLOCKED_USERS, ORIGIN_BAN},
};

struct redis_sync {
	const struct config *config;
	void (*progressed)(void *context);
	void *context;
	struct atlas atlas;
	struct masters masters;
	struct mirror mirrors[ARRAY_LENGTH(keys)];
	struct station stations[ARRAY_LENGTH(keys)];
	size_t station_count;
	struct family families[LIST_COUNT - LIST_RESERVED];
	struct discovery discovery;
	int64_t read_ms; /* when every key was last known to have been read */
};

#define FOR_EACH_OF(each, array, count) \
	for (__typeof__ (&(array)[0])(each) = (array); (each) < (array) + (count); (each)++)
#define FOR_EACH_MIRROR(mirror, sync) FOR_EACH_OF (mirror, (sync)->mirrors, ARRAY_LENGTH(keys))
#define FOR_EACH_STATION(station, sync) \
	FOR_EACH_OF (station, (sync)->stations, (sync)->station_count)
#define FOR_EACH_FAMILY(family, sync) \
	FOR_EACH_OF (family, (sync)->families, ARRAY_LENGTH((sync)->families))

/* Finding a family's keys takes a scan over all of the shop's, so none is followed in vain. */
static bool is_wanted(const struct policy *policy, const struct family *family)
{
	if (family->list->id == LIST_RESERVED)
		return policy_uses_reservations(policy);
	if (family->list->id == LIST_BOUGHT)
		return policy_uses_purchases(policy);
	return family->template->count > 0;
}

static bool has_read_all(const struct redis_sync *sync)
{
	FOR_EACH_MIRROR (mirror, sync)
		if (!mirror->loaded || mirror->read_problem[0] || mirror->restore.due)
			return false;
	FOR_EACH_FAMILY (family, sync)
		if (family->is_active && !family_is_current(family))
			return false;
	return true;
}

static int64_t last_read_ms(const struct redis_sync *sync)
{
	int64_t heard_ms = INT64_MAX;

	FOR_EACH_STATION (station, sync)
		heard_ms = MIN(heard_ms, station->worker.heard_ms);
	return has_read_all(sync) ? heard_ms : sync->read_ms;
}

static void on_progress(void *context)
{
	struct redis_sync *sync = context;

	FOR_EACH_STATION (station, sync)
		lineage_advance(&station->lineage);
	sync->progressed(sync->context);
}

static char *joined(const char *start, const char *end)
{
	char *text;

	return must_have(asprintf(&text, "%s%s", start, end) < 0 ? NULL : text);
}

/* A name that starts like the key's, and is in its hash slot. */
static char *name_beside(const char *key, const char *suffix)
{
	char *text;

	if (slot_tag_of(span_of(key)).length < strlen(key))
		return joined(key, suffix);
	return must_have(asprintf(&text, "%s%s{%s}", key, suffix, key) < 0 ? NULL : text);
}

static void spread_over_cluster(struct redis_sync *sync)
{
	while (sync->station_count < ARRAY_LENGTH(keys))
		station_start(&sync->stations[sync->station_count++], &sync->atlas);
	for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
		struct mirror *mirror = &sync->mirrors[i];

		station_serve(&sync->stations[i], mirror, 1, name_beside(mirror->key, ":servers"));
		free(mirror->stream.key);
		mirror->stream.key = name_beside(mirror->key, STREAM_SUFFIX);
	}
}

static void follow_atlas(struct redis_sync *sync)
{
	if (sync->atlas.setup.topology == REDIS_CLUSTER && sync->station_count == 1)
		spread_over_cluster(sync);
	FOR_EACH_STATION (station, sync)
		station_aim(station);
	masters_aim(&sync->masters);
}
TIMER_CALLBACK(on_atlas_changed, follow_atlas)

static void on_masters_changed(void *context, bool is_new_connection)
{
	struct redis_sync *sync = context;

	discovery_refresh(&sync->discovery);
	FOR_EACH_FAMILY (family, sync)
		family_refresh(family, is_new_connection);
}

static void on_notice(void *context, const redisReply *changed)
{
	FOR_EACH_FAMILY (family, (struct redis_sync *)context)
		family_take_notice(family, changed);
}

static void track_families(struct redis_sync *sync)
{
	const char *prefixes[ARRAY_LENGTH(sync->families)];
	unsigned count = 0;

	FOR_EACH_FAMILY (family, sync)
		if (family->template->count > 0)
			prefixes[count++] = family->prefix;
	masters_track(&sync->masters, prefixes, count);
}

static void follow(struct redis_sync *sync, const struct policy *policy)
{
	FOR_EACH_FAMILY (family, sync) {
		if (!family->is_active && is_wanted(policy, family)) {
			track_families(sync);
			family_activate(family);
			discovery_refresh(&sync->discovery);
		}
	}
}

static bool is_loading(const struct family *family)
{
	return !family_has_loaded(family) &&
	       monotonic_ms() - family->progressed_ms < FIRST_LOAD_PATIENCE_MS;
}

enum redis_readiness redis_sync_prepare(struct redis_sync *sync, const struct policy *policy)
{
	follow(sync, policy);
	FOR_EACH_FAMILY (family, sync)
		if (is_wanted(policy, family) && !is_wanted(sync->config->policy, family) &&
		    !family_has_loaded(family))
			return is_loading(family) ? REDIS_PREPARING : REDIS_STALLED;
	return REDIS_PREPARED;
}

static void note_age(struct redis_sync *sync)
{
	sync->read_ms = last_read_ms(sync);
}
TIMER_CALLBACK(on_look_timer, note_age)

void redis_sync_adopt_saved(struct redis_sync *sync)
{
	FOR_EACH_FAMILY (family, sync)
		family_adopt(family, is_wanted(sync->config->policy, family));
	follow(sync, sync->config->policy);
}

static void create_mirrors(struct redis_sync *sync, struct list lists[LIST_COUNT])
{
	const char *prefix = sync->config->redis.prefix;

	for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
		char *key = joined(prefix, keys[i].name);

		sync->mirrors[i] = (struct mirror){
			.key = key,
			.list = &lists[keys[i].list],
			.origin = keys[i].origin,
			.progressed = on_progress,
			.context = sync,
			.stream.key = joined(key, STREAM_SUFFIX),
		};
		mirror_start(&sync->mirrors[i], sync->atlas.setup.loop);
	}
	station_start(&sync->stations[sync->station_count++], &sync->atlas);
	station_serve(sync->stations, sync->mirrors, ARRAY_LENGTH(keys), joined(prefix, "servers"));
}

static void create_family(struct redis_sync *sync, struct list *list,
			  const struct family_kind *kind, const struct key_template *template)
{
	struct family *family = &sync->families[list->id - LIST_RESERVED];

	*family =
		(struct family){kind, template, list, &sync->masters, on_progress, .context = sync};
	family_init(family);
}

struct redis_sync *redis_sync_create(struct event_base *loop, const struct config *config,
				     struct list lists[LIST_COUNT],
				     void (*progressed)(void *context), void *context)
{
	const struct redis_config *redis = &config->redis;
	struct redis_sync *sync = NEW(struct redis_sync);

	sync->config = config;
	sync->progressed = progressed;
	sync->context = context;
	sync->read_ms = monotonic_ms();
	atlas_start(&sync->atlas, loop, redis, on_atlas_changed, sync);
	sync->masters =
		(struct masters){&sync->atlas, on_masters_changed, on_notice, .context = sync};
	create_mirrors(sync, lists);
	create_family(sync, &lists[LIST_RESERVED], &user_set_kind, &redis->reserved_key);
	create_family(sync, &lists[LIST_BOUGHT], &user_set_kind, &redis->bought_key);
	create_family(sync, &lists[LIST_STOCK], &stock_kind, &redis->stock_key);
	sync->families[LIST_STOCK - LIST_RESERVED].stock_lists.key =
		joined(redis->prefix, "stock_lists");
	sync->discovery = (struct discovery){&sync->masters, sync->families,
					     .family_count = ARRAY_LENGTH(sync->families)};
	discovery_init(&sync->discovery);
	timer_start(must_have(event_new(loop, -1, EV_PERSIST, on_look_timer, sync)), LOOK_MS);
	return sync;
}

bool redis_sync_ask(struct redis_sync *sync, struct span key, const struct span *words,
		    size_t count, redis_reply_handler *handler, void *context)
{
	return masters_ask(&sync->masters, key, words, count, handler, context);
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

size_t redis_sync_room(const struct redis_sync *sync)
{
	return MIRROR_MAX_WRITES - MIN(redis_sync_pending_writes(sync), MIRROR_MAX_WRITES);
}

bool redis_sync_has_loaded(const struct redis_sync *sync, enum list_id list)
{
	FOR_EACH_MIRROR (mirror, sync)
		if (mirror->list->id == list && !mirror->was_ever_loaded)
			return false;
	return !list_is_per_item(list) || family_has_loaded(&sync->families[list - LIST_RESERVED]);
}

bool redis_sync_is_loading(const struct redis_sync *sync)
{
	FOR_EACH_MIRROR (mirror, sync)
		if (!mirror->was_ever_loaded &&
		    monotonic_ms() - mirror->last_page_ms < FIRST_LOAD_PATIENCE_MS)
			return true;
	FOR_EACH_FAMILY (family, sync)
		if (is_loading(family))
			return true;
	return false;
}

bool redis_sync_is_connected(const struct redis_sync *sync)
{
	FOR_EACH_STATION (station, sync)
		if (station->worker.open)
			return true;
	return false;
}

bool redis_sync_is_tracking(const struct redis_sync *sync)
{
	FOR_EACH_STATION (station, sync)
		if (!station->tracker.is_on)
			return false;
	return !sync->masters.prefix_count || masters_are_tracked(&sync->masters);
}

bool redis_sync_is_current(const struct redis_sync *sync)
{
	return has_read_all(sync) && !redis_sync_pending_writes(sync);
}

int64_t redis_sync_age_ms(const struct redis_sync *sync)
{
	return monotonic_ms() - last_read_ms(sync);
}

const char *redis_sync_topology(const struct redis_sync *sync)
{
	static const char *const names[] = {[REDIS_SINGLE] = "single",
					    [REDIS_SENTINEL] = "sentinel",
					    [REDIS_CLUSTER] = "cluster"};

	return names[sync->atlas.setup.topology];
}

json_t *redis_sync_describe_masters(const struct redis_sync *sync)
{
	json_t *masters = json_array();

	for (uint16_t i = 0; i < sync->masters.count; i++) {
		const struct master *master = sync->masters.each[i];
		const struct redis_address *address = &master->worker.target;

		if (master_is_in_use(master))
			json_array_append_new(masters, json_pack("{so si sb}", "host",
								 text_json(span_of(address->host)),
								 "port", address->port, "connected",
								 master->is_ready));
	}
	return masters;
}

/* Several connections can have the same trouble. */
static void add_warning(json_t *warnings, const char *text)
{
	json_t *warning = text_json(span_of(text));
	bool is_news = *text;

	for (size_t i = 0; i < json_array_size(warnings); i++)
		is_news &= !json_equal(warning, json_array_get(warnings, i));
	if (is_news)
		json_array_append(warnings, warning);
	json_decref(warning);
}

void redis_sync_add_warnings(const struct redis_sync *sync, json_t *warnings)
{
	char text[REDIS_OUTAGE_BYTES];

	add_warning(warnings, sync->atlas.problem);
	for (uint16_t i = 0; i < sync->masters.count; i++)
		if (connection_describe_outage(&sync->masters.each[i]->worker, text))
			add_warning(warnings, text);
	FOR_EACH_STATION (station, sync) {
		if (connection_describe_outage(&station->worker, text))
			add_warning(warnings, text);
		add_warning(warnings, station->lineage.problem);
	}
	FOR_EACH_MIRROR (mirror, sync) {
		add_warning(warnings, mirror->read_problem);
		add_warning(warnings, mirror->write_problem);
		add_warning(warnings, mirror->restore.problem);
		add_warning(warnings, mirror->stream.problem);
		if (mirror_describe_bad_members(mirror, text))
			add_warning(warnings, text);
	}
	add_warning(warnings, sync->discovery.problem);
	FOR_EACH_FAMILY (family, sync)
		family_add_warnings(family, sync->config->policy, warnings);
}
