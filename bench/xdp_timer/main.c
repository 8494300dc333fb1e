/*
 * rushgate-xdp-timer ADDRESS_BITS ROUNDS FRAMES
 *
 * Times the XDP program inside the kernel, with the default table sizes and the blacklist of the
 * generator's crowd. Nothing is attached and no frame is sent. Each round prints a line of JSON:
 * nanoseconds a frame for each kind of work.
 */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "controlplane/config/config.h"
#include "feeder.h"
#include "load/crowd.h"
#include "load/segment.h"
#include "xdp/gate.h"

#define MOST_ROUNDS 1000
#define MOST_FRAMES 100000000
#define CLIENT_PORT 40000

static const char configuration[] =
	"ports: {driver: xdp, device: none, addresses: 198.18.0.1/24, gateways: 198.18.0.2}\n"
	"allowlist: {entries: [198.19.0.1, 198.19.1.0/24]}\n"
	"pools: {name: shop, servers: '198.18.0.10:8080'}\n"
	"services: {name: shop, listen: '198.18.0.1:80', pool: shop}\n";

extern const char feeder_object[], feeder_object_end[]; /* bpf/embed.S */

struct feeder {
	struct bpf_object *object;
	uint32_t sender_count;
};

static void block(struct gate *gate, uint32_t network_order, uint8_t length)
{
	kernel_lists_edit(
		&gate->lists, LIST_BLACKLIST, LIST_ADD,
		&(struct prefix){address_from_ipv4(network_order), PREFIX_IPV4_BASE + length});
}

static void load_gate(struct gate *gate, const struct crowd *crowd)
{
	struct config_error error;
	struct config *config = config_parse(configuration, &error);
	struct gate_rules rules;

	if (!config)
		errx(1, "%s", error.message);
	gate_plan(&rules, &config->settings);
	memcpy(rules.ports[0].mac, (const uint8_t[]){SERVER_MAC}, ETHER_ADDR_LEN);
	rules.ports[0].answers_syns = true;
	if (!gate_load(gate, &rules))
		exit(1);

	gate_follow(gate, &config->settings, config->policy, NULL);
	for (size_t i = 0; i < config->allowlist.entries.count; i++)
		kernel_lists_edit(&gate->lists, LIST_ALLOWLIST, LIST_ADD,
				  &config->allowlist.entries.prefixes[i]);
	for (uint32_t i = 0; i < crowd->clients.count; i++)
		block(gate, crowd->blacklisted.addresses[i], 32);
	for (uint32_t i = 0; i < crowd->cidr_count; i++)
		block(gate, htonl(crowd->cidrs[i].first), crowd->cidrs[i].length);
	kernel_lists_enforce(&gate->lists);
	config_free(config);
}

static int map_of(const struct feeder *feeder, const char *name)
{
	return bpf_object__find_map_fd_by_name(feeder->object, name);
}

static void write_senders(const struct feeder *feeder, const uint32_t *addresses)
{
	struct feeder_state state = {.sender_count = feeder->sender_count};
	size_t bytes = state.sender_count * sizeof(struct feeder_sender);
	struct feeder_sender *senders =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, map_of(feeder, "senders"), 0);
	struct segment_template syn, written;

	if (senders == MAP_FAILED)
		err(1, "cannot map the feeder's senders");
	segment_prepare(&syn, SEGMENT_SYN, SEGMENT_SYN_OPTIONS);
	for (uint32_t i = 0; i < state.sender_count; i++) {
		segment_write(&written.header, &syn,
			      &(struct segment_end){addresses[i], htonl(SERVER_ADDRESS),
						    htons(CLIENT_PORT), htons(SERVER_PORT), 1, 0});
		senders[i] = (struct feeder_sender){addresses[i], written.header.ip_checksum,
						    written.header.tcp_checksum};
	}
	munmap(senders, bytes);
	memcpy(state.frame, &written, sizeof(state.frame));
	if (bpf_map_update_elem(map_of(feeder, "state"), &(int){0}, &state, 0) != 0)
		err(1, "cannot give the feeder its frame");
}

/* Without a gate, it writes its frames for nobody. */
static struct feeder feeder_load(const struct gate *gate, const uint32_t *addresses, uint32_t count)
{
	struct feeder feeder = {
		bpf_object__open_mem(feeder_object, feeder_object_end - feeder_object, NULL),
		count};

	if (!feeder.object ||
	    bpf_map__set_max_entries(bpf_object__find_map_by_name(feeder.object, "senders"),
				     count) != 0 ||
	    bpf_object__load(feeder.object) != 0 ||
	    (gate && bpf_map_update_elem(map_of(&feeder, "timed"), &(int){0}, &gate->program, 0)))
		err(1, "cannot load the feeder; RUSHGATE_BPF_LOG=1 shows the kernel's reasons");
	write_senders(&feeder, addresses);
	return feeder;
}

/* The kernel's own mean, in whole nanoseconds. */
static uint32_t feeder_run(const struct feeder *feeder, int frames, enum xdp_action expected)
{
	uint8_t frame[FEEDER_FRAME_BYTES] = {0};
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame),
		    .repeat = frames);

	if (bpf_prog_test_run_opts(bpf_program__fd(bpf_object__next_program(feeder->object, NULL)),
				   &run) != 0)
		err(1, "BPF_PROG_TEST_RUN");
	if (run.retval != expected)
		errx(1, "the last frame got XDP action %u, not %u", run.retval, expected);
	return run.duration;
}

static uint64_t count_of(const struct gate *gate, enum counted_event event)
{
	struct counters total = {0};

	gate_count(gate, &total);
	return total.events[event];
}

static uint32_t time_gate(const struct gate *gate, const struct feeder *feeder, int frames,
			  enum xdp_action expected)
{
	enum counted_event event = expected == XDP_DROP ? EVENT_KERNEL_DROPS : EVENT_KERNEL_SYNS;
	uint64_t before = count_of(gate, event);
	uint32_t duration_ns = feeder_run(feeder, frames, expected);
	uint64_t counted = count_of(gate, event) - before;

	if (counted != (uint64_t)frames)
		errx(1, "%s rose by %" PRIu64 " for %d frames", event_descriptions[event].name,
		     counted, frames);
	return duration_ns;
}

static int number_in(const char *text, int least, int most)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (*end || number < least || number > most)
		errx(2, "\"%s\" is not a number from %d to %d", text, least, most);
	return (int)number;
}

int main(int argc, char **argv)
{
	static struct crowd crowd;
	static struct gate gate;

	if (argc != 4)
		errx(2, "usage: rushgate-xdp-timer ADDRESS_BITS ROUNDS FRAMES");

	uint32_t count = 1u << number_in(argv[1], CROWD_LEAST_BITS, CROWD_MOST_BITS);
	int rounds = number_in(argv[2], 1, MOST_ROUNDS);
	int frames = number_in(argv[3], 1, MOST_FRAMES);

	crowd_gather(&crowd, count);
	load_gate(&gate, &crowd);

	struct feeder listed = feeder_load(&gate, crowd.blacklisted.addresses, count);
	struct feeder in_cidrs =
		feeder_load(&gate, crowd.blacklisted.addresses + count, crowd.cidr_count);
	struct feeder clients = feeder_load(&gate, crowd.clients.addresses, count);
	struct feeder alone = feeder_load(NULL, crowd.clients.addresses, count);

	while (rounds-- > 0) {
		printf("{\"address\": %u, ", time_gate(&gate, &listed, frames, XDP_DROP));
		printf("\"cidr\": %u, ", time_gate(&gate, &in_cidrs, frames, XDP_DROP));
		printf("\"syn\": %u, ", time_gate(&gate, &clients, frames, XDP_TX));
		printf("\"feeder\": %u}\n", feeder_run(&alone, frames, XDP_PASS));
	}
	return 0;
}
