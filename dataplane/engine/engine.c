#include "common/memory.h"
#include "door/cookie.h"
#include "engine/internal.h"
#include "net/resolver.h"

static struct table_sizes lcore_share(const struct settings *settings)
{
	struct table_sizes share = settings->tables;

#define X(name, preset, least, most) share.name = howmany(share.name, settings->lcore_count);
	TABLE_SIZES(X)
#undef X
	return share;
}

void engine_list_listeners(struct engine *engine, const struct settings *settings)
{
	const struct policy *policy = engine->policy;

	engine->listeners[policy->listener_count].service = NULL;
	for (uint16_t i = 0; i < policy->listener_count; i++) {
		struct listener *listener = &engine->listeners[i];

		listener->address = policy->listeners[i].address;
		listener->service = &policy->services[policy->listeners[i].service];
		listener->protocol = (uint8_t)policy->listeners[i].protocol;
		listener->is_shared = true;
		for (uint8_t port = 0; port < settings->port_count; port++)
			if (port_settings_owns(&settings->ports[port], &listener->address.address))
				listener->is_shared = false;
	}
}

static bool allocate_tables(struct engine *engine, const struct engine_settings *settings)
{
	struct table_sizes share = lcore_share(settings->settings);
	uint64_t buffer_bytes = ((uint64_t)settings->settings->tables.buffer_megabytes << 20) /
				settings->settings->lcore_count;

	engine->door.workspace = admit_workspace_create(settings->counters);
	if (!engine->door.workspace ||
	    !spent_cookies_init(&engine->spent, share.refusals_per_second,
				share.admitted_connections_per_second) ||
	    !tcp_stack_init(&engine->tcp, &engine->network, settings->secret,
			    share.connections + share.backend_connections, buffer_bytes))
		return false;

	engine->proxy = proxy_create(&(struct proxy_settings){
		.tcp = &engine->tcp,
		.policy = settings->policy,
		.lists = settings->lists,
		.judge = settings->judge,
		.workspace = engine->door.workspace,
		.spent = &engine->spent,
		.sampler = &engine->sampler,
		.terminators = settings->terminators,
		.pages = settings->pages,
		.secret = settings->secret,
		.tables = &share,
	});
	return engine->proxy != NULL;
}

struct engine *engine_create(const struct engine_settings *settings)
{
	struct engine *engine = table_allocate(1, sizeof(*engine));

	if (!engine)
		return NULL;
	engine->policy = settings->policy;
	engine->lists = settings->lists;
	engine->end_stage = settings->end_stage;
	engine_list_listeners(engine, settings->settings);
	for (unsigned i = 0; i < ENGINE_MAX_BURST; i++)
		engine->senders[i] = &engine->visits[i].packet.flow.remote;

	engine->network.counters = settings->counters;
	engine->network.output = settings->output;
	engine->network.to_host = settings->to_host;
	engine->network.settings = settings->settings;
	engine->network.lcore = settings->lcore;
	network_init(&engine->network, settings->ports);
	engine->network.tap = settings->taps ? &settings->taps[settings->lcore] : NULL;
	engine->sampler = (struct sampler){
		.takes_per_stride =
			settings->samples_every_request
				? UINT32_MAX
				: sampler_takes_per_stride(settings->settings->lcore_count),
		.dice = hash_pair(settings->secret, settings->lcore, 0),
		.counters = settings->counters,
		.samples = settings->sample_rings ? &settings->sample_rings[settings->lcore] : NULL,
	};

	engine->door = (struct door){
		.network = &engine->network,
		.policy = settings->policy,
		.judge = settings->judge,
		.spent = &engine->spent,
		.sampler = &engine->sampler,
	};
	if (settings->cookie_key)
		engine->door.cookie_key = *settings->cookie_key;
	else
		hash_key_derive(&engine->door.cookie_key, settings->secret, "cookies");
	cookie_adopt_test_key(&engine->door.cookie_key, settings->settings);

	if (allocate_tables(engine, settings))
		return engine;
	engine_destroy(engine);
	return NULL;
}

void engine_destroy(struct engine *engine)
{
	if (!engine)
		return;
	proxy_destroy(engine->proxy);
	tcp_stack_free(&engine->tcp);
	spent_cookies_free(&engine->spent);
	if (engine->door.workspace)
		admit_workspace_destroy(engine->door.workspace);
	table_free(engine);
}

static void settle(struct engine *engine)
{
	proxy_run(engine->proxy);
	tcp_flush(&engine->tcp);
}

static void end_stage(const struct engine *engine, enum engine_stage stage)
{
	if (UNLIKELY(engine->end_stage))
		engine->end_stage(engine->network.output.context, stage);
}

/*
 * Each stage goes over the whole burst. Its loop is short and does one kind of work, so the CPU
 * predicts it, and waits for many packets' table lines at once.
 */
OUT_OF_LINE void engine_receive(struct engine *engine, struct frame *frames, unsigned count,
				uint64_t now_ns)
{
	struct visit_list syns, others;
	bool is_tapped = tap_is_open(engine->network.tap);

	engine->network.now_ns = now_ns;
	engine->has_had_frames = true;
	if (is_tapped)
		tap_arrivals(engine->network.tap, frames, count, now_ns);

	unsigned segments = stage_sort(engine, frames, count);
	end_stage(engine, STAGE_SORT);
	stage_screen(engine, segments, &syns, &others);
	end_stage(engine, STAGE_SCREEN);
	stage_answer_syns(engine, &syns);
	end_stage(engine, STAGE_SYNS);
	stage_examine(engine, &others);
	end_stage(engine, STAGE_EXAMINE);
	stage_deliver(engine, &others);
	end_stage(engine, STAGE_DELIVER);
	if (is_tapped)
		tap_replies(engine->network.tap, frames, count, now_ns);
	settle(engine);
	end_stage(engine, STAGE_PROXY);
}

bool engine_advance(struct engine *engine, uint64_t now_ns)
{
	engine->network.now_ns = now_ns;
	if (now_ns >= engine->network.refresh_at_ns)
		resolver_refresh(&engine->network);
	tcp_expire_timers(&engine->tcp);
	proxy_expire_timers(engine->proxy);

	bool has_shaken_hands = proxy_shake_hands(engine->proxy, engine->has_had_frames);
	engine->has_had_frames = false;
	settle(engine);
	return has_shaken_hands;
}

bool engine_wind_down(struct engine *engine, uint64_t now_ns)
{
	engine->network.now_ns = now_ns;
	engine->is_stopping = true;
	return proxy_wind_down(engine->proxy);
}

uint64_t engine_next_deadline(const struct engine *engine)
{
	uint64_t tcp_ns = tcp_next_deadline(&engine->tcp);
	uint64_t proxy_ns = proxy_next_deadline(engine->proxy);

	return MIN(MIN(tcp_ns, proxy_ns), engine->network.refresh_at_ns);
}
