#include "common/memory.h"
#include "engine/internal.h"
#include "net/arp.h"
#include "net/icmp.h"
#include "net/ndp.h"
#include "net/resolver.h"

static struct table_sizes lcore_share(const struct settings *settings)
{
	struct table_sizes share = settings->tables;

#define X(name, preset, least, most) share.name = howmany(share.name, settings->lcore_count);
	TABLE_SIZES(X)
#undef X
	return share;
}

static void add_listeners(struct engine *engine, const struct settings *settings)
{
	const struct policy *policy = engine->policy;

	engine->listener_count = policy->listener_count;
	for (uint16_t i = 0; i < policy->listener_count; i++) {
		struct listener *listener = &engine->listeners[i];

		listener->address = policy->listeners[i].address;
		listener->service = &policy->services[policy->listeners[i].service];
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
	add_listeners(engine, settings->settings);

	engine->network.counters = settings->counters;
	engine->network.output = settings->output;
	engine->network.settings = settings->settings;
	engine->network.lcore = settings->lcore;
	network_init(&engine->network, settings->ports);

	engine->door = (struct door){
		.network = &engine->network,
		.policy = settings->policy,
		.judge = settings->judge,
		.spent = &engine->spent,
	};
	if (settings->cookie_key)
		engine->door.cookie_key = *settings->cookie_key;
	else
		hash_key_derive(&engine->door.cookie_key, settings->secret, "cookies");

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

/* A router's message can arrive on any queue, so it goes round until an lcore knows the flow. */
static void receive_too_big(struct engine *engine, const struct packet *packet)
{
	struct too_big report;

	if (!icmp_read_too_big(packet, &report)) {
		count_drop(engine->network.counters, DROP_MALFORMED);
		return;
	}

	struct tcp_endpoint *endpoint =
		tcp_find(&engine->tcp, &report.flow, tcp_flow_hash(&engine->tcp, &report.flow));
	if (endpoint)
		tcp_lower_path_mtu(&engine->tcp, endpoint, report.sequence, report.mtu);
	else if (!network_pass_on(&engine->network, packet->frame))
		count_drop(engine->network.counters, DROP_STRANGER);
}

/* Only ping obeys the blacklist: public lists hold the private ranges of routers and neighbours. */
static void receive_icmp(struct engine *engine, struct packet *packet)
{
	switch (icmp_classify(&engine->network, packet)) {
	case ICMP_KIND_ECHO:
		if (engine->policy->blacklist_action == BLACKLIST_DROP &&
		    lists_blocks(engine->lists, &packet->flow.remote))
			count_drop(engine->network.counters, DROP_BLACKLISTED);
		else
			icmp_answer_echo(&engine->network, packet);
		break;
	case ICMP_KIND_TOO_BIG:
		receive_too_big(engine, packet);
		break;
	case ICMP_KIND_NEIGHBOUR:
		ndp_receive(&engine->network, packet);
		break;
	case ICMP_KIND_DROPPED:
		break;
	}
}

/* True for a TCP segment that has further to go. */
static bool sort_frame(struct engine *engine, struct frame *frame, struct visit *visit)
{
	struct packet *packet = &visit->packet;
	enum drop_reason reason;

	frame->fate = FRAME_FINISHED;
	if (UNLIKELY(!packet_parse(packet, frame, &engine->network.interfaces[frame->port],
				   &reason)))
		count_drop(engine->network.counters, reason);
	else if (LIKELY(packet->kind == PACKET_TCP))
		return segment_sort(engine, visit);
	else if (packet->kind == PACKET_ICMP)
		receive_icmp(engine, packet);
	else
		arp_receive(&engine->network, packet);
	return false;
}

static void settle(struct engine *engine)
{
	proxy_run(engine->proxy);
	tcp_flush(&engine->tcp);
}

/* Step by step over the whole burst: each step prefetches what the next one reads. */
void engine_receive(struct engine *engine, struct frame *frames, unsigned count, uint64_t now_ns)
{
	struct visit *screened[ENGINE_MAX_BURST];
	unsigned sorted_count = 0;
	unsigned screened_count = 0;

	engine->network.now_ns = now_ns;
	for (unsigned i = 0; i < count; i++)
		sorted_count += sort_frame(engine, &frames[i], &engine->visits[sorted_count]);
	for (unsigned i = 0; i < sorted_count; i++)
		if (segment_screen(engine, &engine->visits[i]))
			screened[screened_count++] = &engine->visits[i];
	for (unsigned i = 0; i < screened_count; i++)
		segment_deliver(engine, screened[i]);
	settle(engine);
}

void engine_advance(struct engine *engine, uint64_t now_ns)
{
	engine->network.now_ns = now_ns;
	if (now_ns >= engine->network.refresh_at_ns)
		resolver_refresh(&engine->network);
	tcp_expire_timers(&engine->tcp);
	proxy_expire_timers(engine->proxy);
	settle(engine);
}

uint64_t engine_next_deadline(const struct engine *engine)
{
	uint64_t tcp_ns = timer_wheel_next_ns(&engine->tcp.timers);
	uint64_t proxy_ns = proxy_next_deadline(engine->proxy);

	return MIN(MIN(tcp_ns, proxy_ns), engine->network.refresh_at_ns);
}
