#include "harness/box.h"

#include <stdlib.h>

#include "controlplane/config/config.h"
#include "engine/reload.h"
#include "harness/check.h"
#include "harness/dice.h"
#include "proxy/pages.h"
#include "tls/terminator.h"

#define START_NS (1024 * NS_PER_S) /* as a cookie's epoch begins */
#define MAX_TURNS_AT_ONE_TIME 10000

static const char configuration_format[] =
	"ports: [%s]\n"
	"pools: [%s {name: shop, %s servers: [%s]}]\n"
	"services:\n"
	"- {name: shop, listen: [%s], pool: shop, user: %s, %s routes: [%s\n"
	"   {name: buy, path: '/buy/{item}'},\n"
	"   {name: once, path: '/once/{item}', limits: [{per: user, rate: 1/5s, burst: 1}]},\n"
	"   {name: order, path: /order, item: ['form:sku', 'json:sku'],\n"
	"    limits: [{per: user, rate: 1/5s, burst: 1}]},\n"
	"   {name: rush, path: /rush, limits: [%s]}]}\n"
	"%s\n";

#define DEFAULT_PORTS                                                                          \
	"{driver: dpdk, device: net_null0, addresses: ['" BOX_IPV4 "/24', '" BOX_IPV6 "/64']," \
	" gateways: ['" ROUTER_IPV4 "', '" ROUTER_IPV6 "']}"
#define DEFAULT_LISTEN "'" BOX_IPV4 ":80', '[" BOX_IPV6 "]:80'"
#define DEFAULT_SERVERS "'" SERVER_IPV4 ":8080'"

/* Small, so that a box is made in no time. */
static const struct table_sizes default_tables = {
	.blacklist_addresses = 64,
	.blacklist_cidrs = 64,
	.allowlist_entries = 64,
	.sold_out_items = 64,
	.blocked_users = 64,
	.reservations = 64,
	.purchases = 64,
	.stock_keys = 64,
	.buckets = 4096,
	.refusals_per_second = 1000,
	.admitted_connections_per_second = 100,
	.connections = 256,
	.unfinished_connections = 64,
	.connections_per_address = 256,
	.tls_sessions = 256,
	.waiting_handshakes = 64,
	.cache_megabytes = 1,
	.backend_connections = 256,
	.buffer_megabytes = 4,
};

struct lcore {
	struct box *box;
	struct engine *engine;
	struct counters counters;
	struct frame queue[ENGINE_MAX_BURST];
	unsigned queued;
	uint64_t deadline_ns;
};

struct box {
	struct box_options options;
	struct config *config;
	struct hash_key secret;
	struct lists *lists;
	struct judge *judge;
	struct terminators *terminators;
	struct pages *pages;
	struct reload *reload;      /* the latest, or NULL */
	struct judge *former_judge; /* while it is under way */
	struct lcore lcores[BOX_MAX_LCORES];
	struct dice dice;
	uint64_t now_ns;
	uint64_t frames_offered;
	bool starved;

	/* Each is an allocation of its own, so that a sanitizer sees a write past its end. */
	uint8_t *spare_buffers[ENGINE_MAX_BURST];
	unsigned spare_count;
	uint8_t *send_buffer;
	bool send_buffer_taken;
};

static void check_addressing(const struct box *box, const struct packet *packet, size_t length)
{
	const struct port_settings *port = &box->config->settings.ports[packet->port];

	CHECK(mac_equal(packet->source_mac, network_box_mac(packet->port)),
	      "a frame left with another's MAC");
	CHECK(packet->vlan == port->vlan, "a frame left on VLAN %u", packet->vlan);
	CHECK(length <= port->mtu + PACKET_LINK_BYTES + (port->vlan ? 4u : 0),
	      "a frame of %zu bytes exceeds the MTU", length);
	CHECK(packet->kind == PACKET_ARP || packet->hop_limit >= 32, "a packet cannot travel far");
}

static void check_segment(const struct packet *packet)
{
	const struct packet_tcp *tcp = &packet->tcp;
	bool has_syn_options = tcp->mss || tcp->has_scale || tcp->sack_permitted;

	CHECK(!tcp->has_other_options, "a segment has an option that is not implemented");
	CHECK(!(tcp->flags & (URG | ECE | CWR)), "a segment has a flag that is not implemented");
	CHECK(tcp->flags & (SYN | RST | ACK), "a segment acknowledges nothing");
	CHECK(tcp->flags & SYN || !has_syn_options, "options of a SYN are on another segment");
	CHECK(!(tcp->flags & (SYN | RST)) || packet->payload.length == 0, "a SYN or RST has data");
	CHECK(!packet->payload.length || !packet->may_fragment, "data left without Don't Fragment");
	for (unsigned i = 0; i < tcp->sack_count; i++)
		CHECK((int32_t)(tcp->sacks[i].end - tcp->sacks[i].start) > 0, "a SACK is empty");
}

static void transmit(struct box *box, const struct frame *frame)
{
	struct packet packet;
	const char *fault = NULL;

	CHECK(frame->port < box->config->settings.port_count, "a frame left on no port");
	CHECK(frame->length <= FRAME_ROOM_BYTES, "a frame is longer than its buffer");
	if (frame->offload_link_bytes || frame->offload_ip_bytes)
		fault = box->options.checksum_offload ? packet_finish_offload(frame)
						      : "the port has no offload";
	if (!fault)
		fault = packet_read(frame->data, frame->length, &packet);
	CHECK(!fault, "the box sent a bad frame: %s", fault);
	packet.port = frame->port;
	check_addressing(box, &packet, frame->length);
	if (packet.kind == PACKET_TCP)
		check_segment(&packet);
	box->options.on_packet(box->options.context, &packet);
}

static uint8_t *take_buffer(void *context, uint8_t port)
{
	struct box *box = ((struct lcore *)context)->box;

	(void)port;
	CHECK(!box->send_buffer_taken, "a buffer was taken and never sent");
	if (box->starved)
		return NULL;
	box->send_buffer_taken = true;
	return memset(box->send_buffer, '?', FRAME_ROOM_BYTES);
}

static void send_buffer(void *context, const struct frame *frame)
{
	struct box *box = ((struct lcore *)context)->box;

	CHECK(box->send_buffer_taken && frame->data == box->send_buffer,
	      "a buffer was sent without being taken");
	box->send_buffer_taken = false;
	transmit(box, frame);
}

static unsigned steered_queue(const struct box *box, const struct flow *flow)
{
	struct dice hash = {box->options.seed ^ flow->remote.halves[0] ^
			    flow->remote.halves[1] * 3 ^
			    ((uint64_t)flow->remote_port << 16 | flow->local_port)};

	return dice_roll(&hash) % box->options.lcores;
}

static bool arrives_here(void *context, uint8_t port, const struct flow *flow)
{
	struct lcore *lcore = context;

	(void)port;
	return &lcore->box->lcores[steered_queue(lcore->box, flow)] == lcore;
}

static struct config *read_configuration(const struct box_options *options)
{
	struct config_error error;
	char rush_limit[64], *text;

	snprintf(rush_limit, sizeof(rush_limit), "{per: route, rate: %d/s, burst: %d}",
		 BOX_RUSH_PER_S, BOX_RUSH_BURST);

	int length = asprintf(&text, configuration_format, options->ports ?: DEFAULT_PORTS,
			      options->first_pools ?: "", options->pool_keys ?: "",
			      options->servers ?: DEFAULT_SERVERS,
			      options->listen ?: DEFAULT_LISTEN, options->user ?: "'cookie:uid'",
			      options->service_keys ?: "", options->first_routes ?: "",
			      options->rush_limits ?: rush_limit, options->top_keys ?: "");
	CHECK(length > 0, "out of memory");

	struct config *config = config_parse(text, &error);
	free(text);
	CHECK(config, "%s", error.message);
	return config;
}

static void size_box(struct box *box)
{
	struct settings *settings = &box->config->settings;

	settings->lcore_count = box->options.lcores;
#define X(name, preset, least, most) \
	settings->tables.name = box->options.tables.name ?: default_tables.name;
	TABLE_SIZES(X)
#undef X
}

static void start_lcore(struct box *box, uint8_t index)
{
	struct lcore *lcore = &box->lcores[index];
	bool steers = box->options.steers_flows;
	struct engine_settings settings = {
		.settings = &box->config->settings,
		.policy = box->config->policy,
		.lists = box->lists,
		.judge = box->judge,
		.terminators = box->terminators,
		.pages = box->pages,
		.secret = &box->secret,
		.counters = &lcore->counters,
		.sample_rings = box->options.sample_rings,
		.taps = box->options.taps,
		.lcore = index,
		.output = {lcore, take_buffer, send_buffer, steers ? arrives_here : NULL},
	};

	for (uint8_t port = 0; port < SETTINGS_MAX_PORTS; port++) {
		memcpy(settings.ports[port].mac, network_box_mac(port).bytes, MAC_BYTES);
		settings.ports[port].checksum_offload = box->options.checksum_offload;
		settings.ports[port].steers_flows = steers;
	}
	memset(lcore, 0, sizeof(*lcore));
	lcore->box = box;
	lcore->engine = engine_create(&settings);
	CHECK(lcore->engine, "out of memory");
}

static void *allocate(size_t bytes)
{
	void *memory = calloc(1, bytes);

	CHECK(memory, "out of memory");
	return memory;
}

static void start(struct box *box, const struct box_options *options)
{
	const struct table_sizes *tables = &box->config->settings.tables;

	box->options = *options;
	box->options.lcores = MAX(options->lcores, 1);
	box->dice.state = options->seed;
	box->now_ns = START_NS;
	box->starved = false;
	size_box(box);

	/* SipHash runs on every CPU, so a seed means the same run everywhere. */
	uint64_t secret[2] = {dice_roll(&box->dice), dice_roll(&box->dice)};
	hash_key_init(&box->secret, HASH_SIPHASH, (const uint8_t *)secret);
	if (!box->lists)
		box->lists = lists_create(tables, &box->secret);
	CHECK(box->lists, "out of memory");
	box->judge = judge_create(box->config->policy, box->lists, tables->buckets, &box->secret);
	CHECK(box->judge, "out of memory");
	box->pages = pages_create(tables->cache_megabytes);
	CHECK(box->pages, "out of memory");
	box->terminators = terminators_create(&box->config->settings, &box->secret);
	CHECK(box->terminators && terminators_load(box->terminators, box->config->policy),
	      "out of memory");
	for (uint8_t i = 0; i < box->options.lcores; i++)
		start_lcore(box, i);
}

static void stop(struct box *box)
{
	box_poll(box);
	box_finish_reload(box);
	for (unsigned i = 0; i < box->options.lcores; i++)
		engine_destroy(box->lcores[i].engine);
	terminators_destroy(box->terminators);
	pages_destroy(box->pages);
	reload_destroy(box->reload);
	box->reload = NULL;
	judge_destroy(box->judge);
}

struct box *box_create(const struct box_options *options)
{
	struct box *box = allocate(sizeof(*box));

	box->config = read_configuration(options);
	box->send_buffer = allocate(FRAME_ROOM_BYTES);
	while (box->spare_count < ENGINE_MAX_BURST)
		box->spare_buffers[box->spare_count++] = allocate(FRAME_ROOM_BYTES);
	start(box, options);
	return box;
}

void box_restart(struct box *box, const struct box_options *options)
{
	stop(box);
	start(box, options);
}

void box_destroy(struct box *box)
{
	stop(box);
	for (unsigned i = 0; i < box->spare_count; i++)
		free(box->spare_buffers[i]);
	free(box->send_buffer);
	lists_destroy(box->lists);
	config_free(box->config);
	free(box);
}

/* A port that steers keeps each TCP flow on one queue. Any other frame may land anywhere. */
static struct lcore *receiving_lcore(struct box *box, const uint8_t *bytes, size_t length)
{
	struct packet packet;

	if (box->options.steers_flows && !packet_read(bytes, length, &packet) &&
	    packet.kind == PACKET_TCP) {
		struct flow flow = {packet.source, packet.destination, packet.tcp.source_port,
				    packet.tcp.destination_port};

		return &box->lcores[steered_queue(box, &flow)];
	}
	return &box->lcores[dice_roll(&box->dice) % box->options.lcores];
}

void box_offer_frame(struct box *box, uint8_t port, const uint8_t *bytes, size_t length)
{
	if (box->spare_count == 0)
		box_poll(box);
	struct lcore *lcore = receiving_lcore(box, bytes, length);
	uint8_t *buffer = box->spare_buffers[--box->spare_count];

	memset(mempcpy(buffer, bytes, length), '?', FRAME_ROOM_BYTES - length);
	lcore->queue[lcore->queued++] =
		(struct frame){.data = buffer, .length = length, .port = port};
	box->frames_offered++;
}

uint64_t box_frames_offered(const struct box *box)
{
	return box->frames_offered;
}

void box_offer(struct box *box, const struct packet *packet)
{
	uint8_t bytes[FRAME_ROOM_BYTES];

	box_offer_frame(box, packet->port, bytes, packet_write(packet, bytes));
}

static void hand_over(struct box *box, const struct lcore *from, const struct frame *frame)
{
	CHECK(frame->lcore < box->options.lcores && &box->lcores[frame->lcore] != from,
	      "a frame was handed to lcore %u", frame->lcore);
	CHECK(frame->visits > 0 && frame->visits <= box->options.lcores,
	      "a frame is handed on after %u visits", frame->visits);
	struct lcore *to = &box->lcores[frame->lcore];

	to->queue[to->queued++] = (struct frame){.data = frame->data,
						 .length = frame->length,
						 .port = frame->port,
						 .visits = frame->visits};
}

static void advance(const struct box *box, struct lcore *lcore)
{
	if (box->former_judge)
		engine_reload(lcore->engine, box->reload, box->now_ns);
	engine_advance(lcore->engine, box->now_ns);
	lcore->deadline_ns = engine_next_deadline(lcore->engine);
}

static void run_burst(struct box *box, struct lcore *lcore)
{
	engine_receive(lcore->engine, lcore->queue, lcore->queued, box->now_ns);
	for (unsigned i = 0; i < lcore->queued; i++) {
		const struct frame *frame = &lcore->queue[i];

		if (frame->fate == FRAME_HAND_OVER) {
			hand_over(box, lcore, frame);
			continue;
		}
		if (frame->fate == FRAME_REPLY)
			transmit(box, frame);
		box->spare_buffers[box->spare_count++] = frame->data;
	}
	lcore->queued = 0;
	advance(box, lcore);
}

void box_poll(struct box *box)
{
	while (box->spare_count < ENGINE_MAX_BURST)
		for (unsigned i = 0; i < box->options.lcores; i++)
			if (box->lcores[i].queued)
				run_burst(box, &box->lcores[i]);
}

void box_begin_reload(struct box *box, const struct box_options *options)
{
	struct config *next = read_configuration(options);

	box_finish_reload(box);
	CHECK(terminators_load(box->terminators, next->policy), "out of memory");
	box->reload = reload_prepare(box->reload, box->config->policy, box->judge, next->policy,
				     box->options.lcores);
	CHECK(box->reload, "out of memory");
	box->former_judge = box->judge;
	box->judge = box->reload->judge;
	box->config->policy = next->policy;
	next->policy = NULL;
	config_free(next);
}

void box_finish_reload(struct box *box)
{
	if (!box->former_judge)
		return;
	while (!reload_has_finished(box->reload))
		for (unsigned i = 0; i < box->options.lcores; i++)
			advance(box, &box->lcores[i]);
	judge_destroy(box->former_judge);
	box->former_judge = NULL;
	reload_collect(box->reload);
}

void box_reload(struct box *box, const struct box_options *options)
{
	box_begin_reload(box, options);
	box_finish_reload(box);
}

bool box_holds_former_policy(struct box *box)
{
	box_finish_reload(box);
	return box->reload && !reload_collect(box->reload);
}

uint64_t box_now(const struct box *box)
{
	return box->now_ns;
}

uint64_t box_next_deadline(const struct box *box)
{
	uint64_t deadline_ns = NEVER_NS;

	for (unsigned i = 0; i < box->options.lcores; i++)
		deadline_ns = MIN(deadline_ns, box->lcores[i].deadline_ns);
	return MAX(deadline_ns, box->now_ns);
}

void box_run_until(struct box *box, uint64_t time_ns)
{
	unsigned turns = 0;

	box_poll(box);
	for (uint64_t due_ns; (due_ns = box_next_deadline(box)) <= time_ns;) {
		turns = due_ns == box->now_ns ? turns + 1 : 0;
		CHECK(turns < MAX_TURNS_AT_ONE_TIME, "an engine's deadline never passes");
		box->now_ns = due_ns;
		for (unsigned i = 0; i < box->options.lcores; i++)
			if (box->lcores[i].deadline_ns <= due_ns)
				advance(box, &box->lcores[i]);
	}
	box->now_ns = MAX(box->now_ns, time_ns);
}

void box_lose_time(struct box *box, uint64_t duration_ns)
{
	box->now_ns += duration_ns;
}

void box_oversleep(struct box *box, uint64_t duration_ns)
{
	box->now_ns += duration_ns;
	box_run_until(box, box->now_ns);
}

bool box_wind_down(struct box *box)
{
	bool finished = true;

	for (unsigned i = 0; i < box->options.lcores; i++) {
		finished &= engine_wind_down(box->lcores[i].engine, box->now_ns);
		advance(box, &box->lcores[i]);
	}
	return finished;
}

void box_starve(struct box *box, bool starved)
{
	box->starved = starved;
}

struct pools *box_pools(const struct box *box)
{
	return judge_pools(box->judge);
}

void box_set_sold_out(struct box *box, const char *item, bool sold_out)
{
	lists_edit_item(box->lists, LIST_SOLD_OUT, sold_out ? LIST_ADD : LIST_REMOVE,
			span_of(item));
}

void box_list_address(struct box *box, enum list_id list, const struct address *address)
{
	lists_edit_prefix(box->lists, list, LIST_ADD,
			  &(struct prefix){*address, PREFIX_HOST_LENGTH});
}

/* Adds up, over the lcores, the counter that `first` is in the first of them. */
static uint64_t total(const struct box *box, const uint64_t *first)
{
	uint64_t sum = 0;

	for (unsigned i = 0; i < box->options.lcores; i++)
		sum += *(const uint64_t *)((const char *)first + i * sizeof(struct lcore));
	return sum;
}

uint64_t box_drops(const struct box *box, enum drop_reason reason)
{
	return total(box, &box->lcores[0].counters.drops[reason]);
}

uint64_t box_events(const struct box *box, enum counted_event event)
{
	return total(box, &box->lcores[0].counters.events[event]);
}

struct server_counters box_server(const struct box *box, unsigned server)
{
	static struct counters sum;

	memset(&sum, 0, sizeof(sum));
	for (unsigned i = 0; i < box->options.lcores; i++)
		counters_accumulate(&sum, &box->lcores[i].counters);
	return sum.servers[server];
}

uint64_t box_gauge(const struct box *box, enum gauge gauge)
{
	return total(box, &box->lcores[0].counters.gauges[gauge]);
}

uint64_t box_requests(const struct box *box, enum verdict verdict)
{
	uint64_t sum = total(box, &box->lcores[0].counters.removed_requests.routes_of[0][verdict]);

	for (unsigned route = 0; route < box->config->policy->route_count; route++)
		sum += total(box, &box->lcores[0].counters.requests[route][verdict]);
	return sum;
}

uint64_t box_route_requests(const struct box *box, const char *route, enum verdict verdict)
{
	const struct policy *policy = box->config->policy;
	unsigned index = 0;

	while (!span_equal(policy_span(policy, policy->routes[index].name), span_of(route)))
		CHECK(++index < policy->route_count, "no route is named %s", route);
	return total(box, &box->lcores[0].counters.requests[index][verdict]);
}

uint64_t box_dry_runs(const struct box *box, enum verdict verdict)
{
	uint64_t sum = 0;

	for (unsigned route = 0; route < box->config->policy->route_count; route++)
		sum += total(box, &box->lcores[0].counters.dry_run[route][verdict]);
	return sum;
}

bool box_is_drained(const struct box *box)
{
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
		if (box_gauge(box, gauge))
			return false;
	return true;
}

void box_check_drained(const struct box *box)
{
	struct pool_report report;

	pools_report(box_pools(box), box->now_ns, &report);
	for (unsigned pool = 0; pool < POLICY_MAX_POOLS; pool++)
		CHECK(report.pools[pool].in_flight == 0 && report.pools[pool].queued == 0,
		      "pool %u still counts a place as taken", pool);
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
		CHECK(box_gauge(box, gauge) == 0, "%lld %s never came back to their pool",
		      (long long)box_gauge(box, gauge), gauge_descriptions[gauge].name);
	for (unsigned server = 0; server < POLICY_MAX_SERVERS; server++)
		CHECK(total(box, &box->lcores[0].counters.servers[server].in_flight) == 0,
		      "server %u still counts a request in flight", server);
}
