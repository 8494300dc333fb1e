#include "rig.h"

#include <sched.h>
#include <stdlib.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "controlplane/config/config.h"
#include "port/clock.h"
#include "xdp/queue.h"

static const char configuration_format[] =
	"{%s ports: [{%s driver: xdp, device: lo,"
	"             addresses: ['" BOX_IPV4 "/24', '" BOX_IPV6 "/64'],"
	"             gateways: ['" ROUTER_IPV4 "', '" ROUTER_IPV6 "']}],"
	" dataplane: {source_ports: 61000-65000, tables: {blacklist_addresses: 2000,"
	"             blacklist_cidrs: 2000, allowlist_entries: 1000, sold_out_items: 16,"
	"             buckets: 16, refusals_per_second: 100, admitted_connections_per_second: 10,"
	"             connections: 16, unfinished_connections: 8, backend_connections: 8,"
	"             buffer_megabytes: 1}},"
	" pools: [{name: shop, servers: ['" SERVER_IPV4 ":8080', '[" SERVER_IPV6 "]:8080']}],"
	" services: [{name: shop, pool: shop, listen: [%s '" BOX_IPV4 ":80', '[" BOX_IPV6 "]:80'],"
	"             trusted_proxies: ['" PROXY_IPV4 "/24', '" PROXY_IPV6 "/64'],"
	"             routes: [{path: '/buy/{item}'}]}]}";

/* A test run comes in by the first queue of the loopback interface. */
static struct queue *queue;

static struct rig {
	struct config *config;
	struct gate_rules rules;
	struct gate gate;
	struct ring_buffer *copies;
	struct gate_copy last_copy;
	struct hash_key secret;
	struct lists *lists;
	struct judge *judge;
	struct engine *engine;
	struct counters engine_counters;
	uint64_t engine_now_ns;
} rig;

int rig_prepare(void **state)
{
	(void)state;
	if (unshare(CLONE_NEWNET) != 0 || !(queue = queue_open("lo", 0, 1024, false))) {
		print_error("cannot open an AF_XDP socket in a new namespace (%m): run as root\n");
		return -1;
	}
	return 0;
}

static void rig_stop(void)
{
	if (!rig.engine)
		return;
	engine_destroy(rig.engine);
	judge_destroy(rig.judge);
	lists_destroy(rig.lists);
	ring_buffer__free(rig.copies);
	gate_unload(&rig.gate);
	config_free(rig.config);
	memset(&rig, 0, sizeof(rig));
}

int rig_finish(void **state)
{
	(void)state;
	rig_stop();
	queue_close(queue);
	return 0;
}

static void configure(const struct rig_options *options)
{
	struct config_error error;
	char yaml[4096];

	snprintf(yaml, sizeof(yaml), configuration_format, options->top_keys ?: "",
		 options->port_keys ?: "", options->more_listeners ?: "");
	rig.config = config_parse(yaml, &error);
	if (!rig.config)
		fail_msg("%s", error.message);
}

static int keep_copy(void *context, void *record, size_t bytes)
{
	memcpy(context, record, bytes);
	return 0;
}

static void load_gate(const struct rig_options *options)
{
	struct gate_port *port = &rig.rules.ports[0];

	gate_plan(&rig.rules, &rig.config->settings);
	memcpy(port->mac, network_box_mac(0).bytes, MAC_BYTES);
	port->answers_syns = !options->engine_answers_syns;
	if (options->host_shares_addresses)
		memset(port->ownership, GATE_HOSTS, rig.config->settings.ports[0].address_count);
	assert_true(gate_load(&rig.gate, &rig.rules));
	gate_follow(&rig.gate, &rig.config->settings, rig.config->policy, NULL);
	assert_int_equal(bpf_map_update_elem(rig.gate.sockets, &(int){0}, &queue->descriptor, 0),
			 0);
	rig.copies = ring_buffer__new(rig.gate.copies, keep_copy, &rig.last_copy, NULL);
	assert_non_null(rig.copies);
}

/* Only replies that are written in place matter here. */
static uint8_t *take_no_buffer(void *context, uint8_t port)
{
	(void)context;
	(void)port;
	return NULL;
}

static void create_engine(void)
{
	const struct table_sizes *sizes = &rig.config->settings.tables;

	hash_key_init(&rig.secret, hash_fastest_kind(), (const uint8_t[HASH_SECRET_BYTES]){1});
	rig.lists = lists_create(sizes, &rig.secret);
	rig.judge = judge_create(rig.config->policy, rig.lists, sizes->buckets, &rig.secret);

	struct engine_settings settings = {
		.settings = &rig.config->settings,
		.policy = rig.config->policy,
		.lists = rig.lists,
		.judge = rig.judge,
		.secret = &rig.secret,
		.cookie_key = &rig.gate.cookie_key,
		.counters = &rig.engine_counters,
		.output = {.take_buffer = take_no_buffer},
	};
	memcpy(settings.ports[0].mac, network_box_mac(0).bytes, MAC_BYTES);
	rig.engine = engine_create(&settings);
	assert_non_null(rig.engine);
}

void rig_start(struct rig_options options)
{
	rig_stop();
	configure(&options);
	load_gate(&options);
	create_engine();
	if (!options.lists_are_incomplete)
		rig_enforce();
}

void rig_reload(struct rig_options options, const struct departed *departed)
{
	struct config *first = rig.config;

	configure(&options);
	gate_follow(&rig.gate, &first->settings, rig.config->policy, departed);
	config_free(rig.config);
	rig.config = first;
}

struct wire_frame frame_of(const struct packet *packet)
{
	struct wire_frame frame = {0};

	frame.length = packet_write(packet, frame.bytes);
	return frame;
}

struct packet syn_from(struct address client)
{
	struct address box = network_address(address_is_ipv4(&client) ? BOX_IPV4 : BOX_IPV6);
	struct packet syn = network_segment(&(struct socket_address){client, 40000},
					    &(struct socket_address){box, SERVICE_PORT});

	syn.tcp.flags = SYN;
	syn.tcp.sequence = 1000;
	syn.tcp.window = 64240;
	syn.tcp.mss = 1460;
	syn.tcp.sack_permitted = syn.tcp.has_scale = true;
	syn.tcp.scale = 7;
	return syn;
}

static enum way way_of_passed(const struct wire_frame *frame)
{
	if (ring_buffer__consume(rig.copies) == 0)
		return TO_HOST;
	assert_int_equal(rig.last_copy.length, MIN(frame->length, sizeof(rig.last_copy.data)));
	assert_memory_equal(rig.last_copy.data, frame->bytes, rig.last_copy.length);
	return TO_BOTH;
}

void gate_flood(struct packet packet, int count)
{
	struct wire_frame frame = frame_of(&packet);
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame.bytes, .data_size_in = frame.length,
		    .repeat = count);

	assert_int_equal(bpf_prog_test_run_opts(rig.gate.program, &run), 0);
}

enum way gate_run(struct wire_frame *frame)
{
	struct wire_frame out = {0};
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame->bytes, .data_size_in = frame->length,
		    .data_out = out.bytes, .data_size_out = sizeof(out.bytes));

	assert_int_equal(bpf_prog_test_run_opts(rig.gate.program, &run), 0);
	out.length = run.data_size_out;
	if (run.retval == XDP_TX) {
		*frame = out;
		return ANSWERED;
	}
	assert_int_equal(out.length, frame->length);
	assert_memory_equal(out.bytes, frame->bytes, out.length);
	if (run.retval == XDP_PASS)
		return way_of_passed(frame);
	assert_true(run.retval == XDP_DROP || run.retval == XDP_REDIRECT);
	return run.retval == XDP_DROP ? DROPPED : TO_ENGINE;
}

enum way gate_way(struct packet packet)
{
	struct wire_frame frame = frame_of(&packet);

	return gate_run(&frame);
}

struct counters gate_counters(void)
{
	struct counters total = {0};

	gate_count(&rig.gate, &total);
	return total;
}

bool engine_run(struct wire_frame *frame, uint64_t now_ns)
{
	struct frame received = {.data = frame->bytes, .length = frame->length};

	rig.engine_now_ns = MAX(rig.engine_now_ns, now_ns);
	engine_receive(rig.engine, &received, 1, rig.engine_now_ns);
	frame->length = received.length;
	return received.fate == FRAME_REPLY;
}

static uint64_t cookie_clock_ns(void)
{
	return clock_now_ns() - rig.rules.cookie_lag_ns;
}

enum way gate_run_beside_engine(struct wire_frame *frame)
{
	struct wire_frame twin = *frame;
	uint64_t before_ns;
	enum way way;

	/* Again if an epoch ended meanwhile, since either cookie would then be right. */
	do {
		*frame = twin;
		before_ns = cookie_clock_ns();
		way = gate_run(frame);
	} while (before_ns / rig.rules.cookie_epoch_ns !=
		 cookie_clock_ns() / rig.rules.cookie_epoch_ns);

	if (way == ANSWERED) {
		assert_true(engine_run(&twin, before_ns));
		assert_int_equal(frame->length, twin.length);
		assert_memory_equal(frame->bytes, twin.bytes, twin.length);
	}
	return way;
}

void rig_edit(enum list_id list, enum list_edit edit, struct prefix prefix)
{
	lists_edit_prefix(rig.lists, list, edit, &prefix);
	assert_int_equal(lists_state(rig.lists, list).rejected, 0);
	kernel_lists_edit(&rig.gate.lists, list, edit, &prefix);
}

void rig_clear_spare(enum list_id list)
{
	lists_clear_spare(rig.lists, list);
	kernel_lists_clear_spare(&rig.gate.lists, list);
}

void rig_publish_spare(enum list_id list)
{
	lists_publish_spare(rig.lists, list);
	kernel_lists_publish_spare(&rig.gate.lists, list);
}

void rig_enforce(void)
{
	kernel_lists_enforce(&rig.gate.lists);
}

struct lists *rig_engine_lists(void)
{
	return rig.lists;
}

struct prefix prefix_of(const char *text)
{
	struct prefix prefix;

	assert_true(prefix_parse(span_of(text), &prefix));
	prefix.address = address_masked(&prefix.address, prefix.length);
	return prefix;
}
