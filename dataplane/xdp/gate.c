#include "xdp/gate.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <bpf/libbpf.h>

#include "common/log.h"
#include "door/refusal.h"
#include "net/spent.h"

/*
 * An lcore reads its clock before it reads its queues. A cookie from the kernel must never be of an
 * epoch that the lcore has not reached.
 */
#define COOKIE_LAG_NS NS_PER_S

_Static_assert(GATE_MAX_PORTS == SETTINGS_MAX_PORTS &&
		       GATE_MAX_ADDRESSES == SETTINGS_MAX_PORT_ADDRESSES &&
		       GATE_MAX_LISTENERS == 2 * POLICY_MAX_LISTENERS,
	       "the gate has room for any configuration");

extern const char gate_object[], gate_object_end[]; /* bpf/embed.S */

static void plan_port(struct gate_port *port, const struct port_settings *settings)
{
	port->vlan = settings->vlan;
	port->mtu = settings->mtu;
	for (unsigned i = 0; i < MIN(settings->address_count, GATE_MAX_ADDRESSES); i++) {
		port->addresses[i] = gate_address_of(&settings->addresses[i].address);
		port->ownership[i] = GATE_OURS;
	}
}

/* See network_reply_through_gateway. */
static bool needs_a_route(const struct settings *settings, const struct address *listener)
{
	bool has_gateway = false;

	for (unsigned i = 0; i < settings->port_count; i++) {
		if (port_settings_owns(&settings->ports[i], listener))
			return false;
		has_gateway |= port_settings_default_route(
			&settings->ports[i], address_is_ipv4(listener), &(struct next_hop){0});
	}
	return has_gateway;
}

void gate_plan(struct gate_rules *rules, const struct settings *settings)
{
	*rules = (struct gate_rules){
		.cookie_epoch_ns = COOKIE_EPOCH_NS,
		.cookie_lag_ns = COOKIE_LAG_NS,
		.first_source_port = settings_source_ports(settings).first,
		.last_source_port = settings_source_ports(settings).last,
		.window = DOOR_WINDOW,
		.window_shift = SEGMENT_WINDOW_SHIFT,
		.longest_frame = FRAME_ROOM_BYTES,
	};
	arc4random_buf(rules->cookie_key, sizeof(rules->cookie_key));
	if (settings->has_test_cookie_key) {
		memcpy(rules->cookie_key, settings->test_cookie_key, sizeof(rules->cookie_key));
		rules->cookie_epoch_ns = NEVER_NS;
	}
	kernel_lists_plan(rules, &settings->tables);
	for (unsigned i = 0; i < settings->port_count; i++)
		plan_port(&rules->ports[i], &settings->ports[i]);
}

static struct gate_listener listener_at(const struct socket_address *address, unsigned listening)
{
	return (struct gate_listener){gate_address_of(&address->address), address->port,
				      (uint8_t)listening};
}

void gate_follow(struct gate *gate, const struct settings *settings, const struct policy *policy,
		 const struct departed *departed)
{
	volatile struct gate_state *state = gate->lists.state;
	volatile struct gate_listener *listeners = state->listeners[!state->live_listeners];
	unsigned count = 0;

	kernel_lists_befriend(&gate->lists, settings, policy, departed);
	for (unsigned i = 0; i < policy->listener_count; i++) {
		const struct policy_listener *listener = &policy->listeners[i];
		unsigned listening = needs_a_route(settings, &listener->address.address)
					     ? GATE_LISTENING_BY_ROUTE
					     : GATE_LISTENING;

		if (policy->services[listener->service].dry_run)
			listening |= GATE_DRY_RUN;
		listeners[count++] = listener_at(&listener->address, listening);
	}
	for (unsigned i = 0; departed && i < departed->listener_count; i++)
		listeners[count++] = listener_at(&departed->listeners[i], GATE_LISTENING_NO_MORE);
	if (count < GATE_MAX_LISTENERS)
		listeners[count].port = 0;
	state->live_listeners ^= 1;
	state->drops_blacklisted = policy->blacklist_action == BLACKLIST_DROP;
}

size_t gate_bytes(const struct gate_rules *rules)
{
	return (size_t)rules->line_count * sizeof(struct gate_line);
}

static struct bpf_map *map_named(const struct gate *gate, const char *name)
{
	return bpf_object__find_map_by_name(gate->object, name);
}

static bool map_arrays(struct gate *gate)
{
	static const char *const names[ARRAY_LENGTH(gate->mappings)] = {"state", "lines", "regions",
									"blocks"};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		const struct bpf_map *map = map_named(gate, names[i]);
		size_t bytes = (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
		void *start =
			mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

		if (start == MAP_FAILED)
			return false;
		gate->mappings[i].start = start;
		gate->mappings[i].bytes = bytes;
	}
	return true;
}

static bool load(struct gate *gate, const struct gate_rules *rules)
{
	gate->object = bpf_object__open_mem(gate_object, gate_object_end - gate_object, NULL);
	return gate->object &&
	       bpf_map__set_initial_value(map_named(gate, ".rodata.rules"), rules,
					  sizeof(*rules)) == 0 &&
	       bpf_map__set_max_entries(map_named(gate, "lines"), rules->line_count) == 0 &&
	       bpf_object__load(gate->object) == 0 && map_arrays(gate);
}

bool gate_load(struct gate *gate, const struct gate_rules *rules)
{
	/* libbpf has pages to say about a failure, the verifier's log among them. */
	if (!getenv("RUSHGATE_BPF_LOG"))
		libbpf_set_print(NULL);
	if (!load(gate, rules)) {
		if (errno == ENOMEM)
			log_error("the kernel has no memory for its copy of the lists: lower the "
				  "sizes under `dataplane.tables`, or add memory");
		else
			log_error(
				"the kernel refuses the XDP program (%m): allow the bpf system "
				"call, "
				"outside any user namespace; RUSHGATE_BPF_LOG=1 shows its reasons");
		return false;
	}
	gate->program = bpf_program__fd(bpf_object__next_program(gate->object, NULL));
	gate->sockets = bpf_map__fd(map_named(gate, "sockets"));
	gate->copies = bpf_map__fd(map_named(gate, "copies"));
	hash_key_init(&gate->cookie_key, HASH_SIPHASH, (const uint8_t *)rules->cookie_key);
	kernel_lists_init(&gate->lists, rules, gate->mappings[0].start, gate->mappings[1].start,
			  gate->mappings[2].start, gate->mappings[3].start);
	return true;
}

void gate_unload(struct gate *gate)
{
	for (size_t i = 0; i < ARRAY_LENGTH(gate->mappings); i++)
		if (gate->mappings[i].start)
			munmap(gate->mappings[i].start, gate->mappings[i].bytes);
	bpf_object__close(gate->object);
}

static uint64_t read_counter(const struct gate *gate, uint32_t counter)
{
	size_t cpus = MAX(libbpf_num_possible_cpus(), 1);
	uint64_t *by_cpu = calloc(cpus, sizeof(*by_cpu));
	uint64_t total = 0;

	if (by_cpu && bpf_map__lookup_elem(map_named(gate, "counters"), &counter, sizeof(counter),
					   by_cpu, cpus * sizeof(*by_cpu), 0) == 0)
		for (size_t cpu = 0; cpu < cpus; cpu++)
			total += by_cpu[cpu];
	free(by_cpu);
	return total;
}

void gate_count(const struct gate *gate, struct counters *total)
{
	uint64_t dropped = read_counter(gate, GATE_DROPPED);
	uint64_t answered = read_counter(gate, GATE_SYNS_ANSWERED);

	total->drops[DROP_BLACKLISTED] += dropped;
	total->events[EVENT_KERNEL_DROPS] += dropped;
	total->events[EVENT_SYNS_ANSWERED] += answered;
	total->events[EVENT_KERNEL_SYNS] += answered;
	total->events[EVENT_PASSED_TO_HOST] += read_counter(gate, GATE_PASSED);
	total->drops[DROP_TOO_LONG] += read_counter(gate, GATE_TOO_LONG);
	total->drops[DROP_PORT_MISSED] += read_counter(gate, GATE_MISSED);
}
