#include "simulator/world.h"

#include "simulator/agenda.h"
#include "simulator/client.h"
#include "simulator/server.h"

#define ITEM_CHANGES 40
#define STARVED_SPELLS 20
#define RELOADS 12
#define LATEST_DUPLICATE_NS (200 * NS_PER_S)
#define HOUR_NS (3600 * NS_PER_S)

/* So long that no run of bad luck reaches them: a conversation that fails is then a fault. */
#define PATIENT_TIMEOUTS \
	"timeouts: {request: 20m, send: 20m, idle: 20m, connect: 20m, backend: 20m}"

#define IPV4_SERVER "'" SERVER_IPV4 ":8080'"
#define IPV6_SERVER "'[" SERVER_IPV6 "]:8080'"
#define PAGE_ROUTE(keys) "{name: page, path: /page, " keys "},"

struct world world;

static const struct table_sizes roomy_tables = {
	.connections = 2048,
	.unfinished_connections = 2048,
	.backend_connections = 2048,
	.buffer_megabytes = 8,
};

static const struct table_sizes cramped_tables = {
	.buckets = 64,
	.admitted_connections_per_second = 2,
	.connections = 64,
	.unfinished_connections = 16,
	.backend_connections = 24,
	.buffer_megabytes = 1,
};

static void trace(const char *what, const struct packet *packet)
{
	if (!world.traces)
		return;
	printf("%12.6f %-8s ", (double)(world_now() - world.start_ns) / NS_PER_S, what);
	packet_print(stdout, packet);
}

static bool is_inside(const struct packet *packet)
{
	return packet->kind != PACKET_TCP || packet->tcp.source_port == SERVER_PORT ||
	       packet->tcp.destination_port == SERVER_PORT;
}

static uint64_t draw_arrival(const struct weather *weather)
{
	uint64_t delay_ns = weather->delay_ns;

	if (dice_percent(&world.dice, weather->reorder_percent))
		delay_ns += dice_between(&world.dice, 0, 3 * delay_ns + 5 * NS_PER_MS);
	return world_now() + delay_ns;
}

static void carry(const struct packet *packet, enum happening_kind kind)
{
	const struct weather *weather = is_inside(packet) ? &world.inside : &world.outside;

	world.tallies.packets++;
	if (dice_percent(&world.dice, weather->loss_percent)) {
		trace("lost", packet);
		return;
	}
	agenda_add_packet(draw_arrival(weather), kind, packet);
	if (dice_percent(&world.dice, weather->duplicate_percent)) {
		static const uint64_t lateness_ns[] = {0, NS_PER_S / 10, 10 * NS_PER_S,
						       LATEST_DUPLICATE_NS};
		uint64_t late_ns =
			dice_between(&world.dice, 0, DICE_PICK(&world.dice, lateness_ns));

		agenda_add_packet(draw_arrival(weather) + late_ns, kind, packet);
	}
}

void world_transmit(const struct packet *packet)
{
	carry(packet, HAPPENING_TO_BOX);
}

static void leave_box(void *context, const struct packet *packet)
{
	struct network_scratch scratch;
	struct address target;

	(void)context;
	trace("box out", packet);
	if (network_asks_for(packet, &target)) {
		struct packet answer =
			network_neighbour_answer(packet, network_mac(&target), &scratch);

		world_transmit(&answer);
	} else if (packet->kind == PACKET_TCP) {
		CHECK(mac_equal(packet->destination_mac, network_mac(&packet->destination)),
		      "a segment left for the wrong MAC");
		carry(packet, HAPPENING_TO_HOST);
	}
}

void host_init(struct host *host, void (*act)(struct host *host))
{
	host->act = act;
	host->queued_ns = host->endpoint.timer_ns = NEVER_NS;
	host->endpoint.transmit = world_transmit;
	if (dice_percent(&world.dice, 15))
		host->read_pause_ns = dice_between(&world.dice, 1, 700) * NS_PER_MS;
}

void host_wake_at(struct host *host, uint64_t time_ns)
{
	if (time_ns < host->queued_ns) {
		host->queued_ns = time_ns;
		agenda_add(time_ns, HAPPENING_ALARM, host);
	}
}

void host_read(struct host *host)
{
	if (host->endpoint.consumed == (int64_t)host->endpoint.incoming.length)
		return;
	if (world_now() < host->next_read_ns) {
		host_wake_at(host, host->next_read_ns);
		return;
	}
	endpoint_consume(&host->endpoint);
	host->next_read_ns = world_now() + host->read_pause_ns;
}

static void give_turn(struct host *host)
{
	host->act(host);
	endpoint_run(&host->endpoint, world_now());
	if (endpoint_has_ended(&host->endpoint))
		host->act(host);
	else
		host_wake_at(host, host->endpoint.timer_ns);
}

static bool fits_path(const struct host *host, const struct packet *packet)
{
	size_t length = (address_is_ipv4(&packet->source) ? 40 : 60) +
			packet->tcp.raw_options.length + packet->payload.length;
	struct network_scratch scratch;

	if (!host->path_mtu || length <= host->path_mtu)
		return true;
	struct packet error = network_too_big(packet, host->path_mtu, &scratch);
	world_transmit(&error);
	return false;
}

static void reach_host(const struct packet *packet)
{
	unsigned slot = packet->tcp.destination_port - WORLD_FIRST_CLIENT_PORT;
	struct host *host = is_inside(packet) ? server_host_for(packet) : world.clients[slot];
	struct packet reset;

	if (!host) {
		if (endpoint_reset_for(packet, &reset))
			world_transmit(&reset);
	} else if (fits_path(host, packet)) {
		trace("host in", packet);
		endpoint_receive(&host->endpoint, packet, world_now());
		give_turn(host);
	}
}

/* Only an overwhelmed world has a cap, since a full pool ends clients that stall. */
static const char *draw_pool_keys(void)
{
	static const char *const uncapped[] = {NULL, NULL, "balance: hash_ip,",
					       "balance: least_requests,"};
	static const char *const capped[] = {
		NULL, "max_in_flight: 3, queue_timeout: 50ms, breaker: {requests: 2},",
		"balance: least_requests, max_in_flight: 8, queue: 9999, queue_timeout: 1d,"};

	return world.is_overwhelmed ? DICE_PICK(&world.dice, capped)
				    : DICE_PICK(&world.dice, uncapped);
}

/* Every index moves, servers come and go, and no verdict becomes kinder. It lasts many bursts. */
static void begin_reload(void)
{
	static const char *const servers[] = {IPV4_SERVER ", " IPV6_SERVER,
					      IPV6_SERVER ", " IPV4_SERVER, IPV4_SERVER,
					      IPV6_SERVER};
	static const char *const routes[] = {
		NULL, PAGE_ROUTE(""), PAGE_ROUTE("cache: 5s"),
		"{name: spare, path: /spare, limits: [{per: ip, rate: 1/h}]}," PAGE_ROUTE(
			"cache: 1ms")};
	static const char *const pools[] = {NULL, "{name: spare, servers: [" IPV6_SERVER "]},"};
	static const char *const rush_limits[] = {NULL, "{per: route, rate: 3/s, burst: 5}"};
	static const char *const replies[] = {"",
					      "responses: {sold_out: {headers: {X-Sale: over}}}"};
	struct box_options options = {0};
	char top_keys[256];

	options.servers = DICE_PICK(&world.dice, servers);
	options.first_routes = DICE_PICK(&world.dice, routes);
	options.first_pools = DICE_PICK(&world.dice, pools);
	options.pool_keys = draw_pool_keys();
	options.rush_limits = DICE_PICK(&world.dice, rush_limits);
	options.top_keys = top_keys;
	snprintf(top_keys, sizeof(top_keys), "%s\n%s", DICE_PICK(&world.dice, replies),
		 world.is_overwhelmed ? "" : PATIENT_TIMEOUTS);
	box_begin_reload(world.box, &options);
	world.tallies.reloads++;
}

static void happen(const struct happening *happening)
{
	struct host *host = happening->subject;

	switch (happening->kind) {
	case HAPPENING_TO_BOX:
		trace("box in", happening->subject);
		box_offer(world.box, happening->subject);
		agenda_release_packet(happening->subject);
		break;
	case HAPPENING_TO_HOST:
		reach_host(happening->subject);
		agenda_release_packet(happening->subject);
		break;
	case HAPPENING_ALARM:
		if (host->queued_ns == happening->time_ns) {
			host->queued_ns = NEVER_NS;
			give_turn(host);
		}
		break;
	case HAPPENING_STOCK_CHANGE:
		box_set_sold_out(world.box, ORDER_SCARCE_ITEM, dice_percent(&world.dice, 60));
		break;
	case HAPPENING_RELOAD:
		begin_reload();
		break;
	case HAPPENING_STARVE:
	case HAPPENING_FEED:
		box_starve(world.box, happening->kind == HAPPENING_STARVE);
		break;
	}
}

struct endpoint_traits world_draw_traits(bool is_ipv4, uint32_t least_window_bytes)
{
	static const uint16_t ipv4_mss[] = {0, 536, 1000, 1220, 1380, 1460, 1460, 1460, 8960};
	static const uint16_t ipv6_mss[] = {0, 1220, 1340, 1440, 1440, 8940};
	static const uint32_t windows[] = {100, 700, 3000, 16000, 65535, 65535, 1 << 20, 1 << 20};
	struct dice *dice = &world.dice;
	struct endpoint_traits traits = {0};
	uint32_t window_bytes = DICE_PICK(dice, windows);

	traits.window_bytes = MAX(window_bytes, least_window_bytes);
	traits.first_sequence = (uint32_t)dice_roll(dice);
	if (dice_percent(dice, 20)) /* just short of where signed or unsigned numbers wrap */
		traits.first_sequence = (traits.first_sequence & 1u << 31) - dice_roll(dice) % 1500;
	traits.mss = is_ipv4 ? DICE_PICK(dice, ipv4_mss) : DICE_PICK(dice, ipv6_mss);
	traits.sack = dice_percent(dice, 70);
	traits.scales = dice_percent(dice, 70);
	traits.scale = dice_between(dice, 0, traits.window_bytes > 65535 ? 14 : 4);
	traits.probes_with_data = dice_percent(dice, 50);
	if (dice_percent(dice, 10))
		traits.opening_segment_bytes = dice_between(dice, 3, 90);
	return traits;
}

static struct weather draw_weather(unsigned longest_delay_ms)
{
	static const unsigned losses[] = {0, 1, 3, 10}, others[] = {0, 2, 10, 25};
	struct weather weather;

	weather.loss_percent = DICE_PICK(&world.dice, losses);
	weather.duplicate_percent = DICE_PICK(&world.dice, others);
	weather.reorder_percent = DICE_PICK(&world.dice, others);
	weather.delay_ns = dice_between(&world.dice, 50000, longest_delay_ms * NS_PER_MS);
	return weather;
}

static void draw_world(uint64_t seed)
{
	static const uint64_t sales_ns[] = {NS_PER_S, 10 * NS_PER_S, 150 * NS_PER_S};
	struct dice *dice = &world.dice;
	struct box_options options = {
		.seed = seed,
		.servers = IPV4_SERVER ", " IPV6_SERVER,
		.first_routes = PAGE_ROUTE("cache: 300ms"),
		.on_packet = leave_box,
	};

	dice->state = seed;
	world.outside = draw_weather(80);
	world.inside = draw_weather(3);
	world.servers_misbehave = dice_percent(dice, 40);
	world.is_overwhelmed = dice_percent(dice, 15);
	world.sale_ns = DICE_PICK(dice, sales_ns);
	options.lcores = dice_percent(dice, 50) ? 1 : BOX_MAX_LCORES;
	options.steers_flows = dice_percent(dice, 50);
	options.checksum_offload = dice_percent(dice, 50);
	options.tables = world.is_overwhelmed ? cramped_tables : roomy_tables;
	options.top_keys = world.is_overwhelmed ? NULL : PATIENT_TIMEOUTS;
	options.pool_keys = draw_pool_keys();
	world.box = box_create(&options);
	if (world.traces)
		printf("%u lcores, steering %d, overwhelmed %d, servers misbehave %d\n",
		       options.lcores, options.steers_flows, world.is_overwhelmed,
		       world.servers_misbehave);
}

static void plan_upsets(void)
{
	bool reloads = dice_percent(&world.dice, 50);

	for (unsigned i = 0; reloads && i < RELOADS; i++)
		agenda_add(world.start_ns + dice_between(&world.dice, 0, 2 * world.sale_ns),
			   HAPPENING_RELOAD, NULL);
	for (unsigned i = 0; i < ITEM_CHANGES; i++)
		agenda_add(world.start_ns + i * world.sale_ns / ITEM_CHANGES,
			   HAPPENING_STOCK_CHANGE, NULL);
	for (unsigned i = 0; world.is_overwhelmed && i < STARVED_SPELLS; i++) {
		uint64_t time_ns = world.start_ns + dice_between(&world.dice, 0, world.sale_ns);

		agenda_add(time_ns, HAPPENING_STARVE, NULL);
		agenda_add(time_ns + 10 * NS_PER_MS, HAPPENING_FEED, NULL);
	}
}

/* Frames that arrive at one instant reach the box as a burst. */
static void run_next_instant(void)
{
	uint64_t deadline_ns = box_next_deadline(world.box);
	struct happening happening;

	box_run_until(world.box, MIN(deadline_ns, agenda_next_ns()));
	while (agenda_take_due(world_now(), &happening))
		happen(&happening);
	box_poll(world.box);
}

void world_run(uint64_t seed, bool traces)
{
	world.traces = traces;
	draw_world(seed);
	world.start_ns = world_now();
	plan_upsets();
	clients_plan();

	while (world.conversations_left && world_now() < world.start_ns + 3 * HOUR_NS)
		run_next_instant();
	clients_check_ended();

	uint64_t ended_ns = world_now();
	while (world_now() < ended_ns + LATEST_DUPLICATE_NS ||
	       (!box_is_drained(world.box) && world_now() < ended_ns + 2 * HOUR_NS))
		run_next_instant();
	CHECK(!box_holds_former_policy(world.box), "a former policy is never let go");
	box_check_drained(world.box);
	orders_check();

	world.tallies.backend_retries = box_events(world.box, EVENT_BACKEND_RETRIES);
	world.tallies.refusals_repeated = box_events(world.box, EVENT_REFUSALS_REPEATED);
	world.tallies.retransmissions = box_events(world.box, EVENT_RETRANSMISSIONS);
	world.tallies.path_mtu_reductions = box_events(world.box, EVENT_PATH_MTU_REDUCTIONS);
}
