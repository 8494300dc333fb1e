#include "xdp/xdp.h"

#include "common/log.h"
#include "common/memory.h"
#include "xdp/clashes.h"
#include "xdp/host.h"
#include "xdp/pump.h"

struct xdp {
	struct driver driver;
	struct pump_station station;
	struct gate_port port_rules[GATE_MAX_PORTS];
	unsigned port_count; /* of those that were inspected */
};

static struct lcore *add_lcore(struct driver *driver, struct engine_settings *engine)
{
	struct xdp *xdp = (struct xdp *)driver;

	for (unsigned i = 0; i < xdp->port_count; i++) {
		engine->ports[i] = xdp->station.ports[i].traits;
		/* Otherwise the engine keeps its own, faster MAC. */
		if (xdp->station.ports[i].kernel_answers_syns)
			engine->cookie_key = &xdp->station.gate.cookie_key;
	}
	return pump_create(&xdp->station, engine);
}

static void describe(const struct driver *driver, struct dataplane_state *state)
{
	const struct xdp *xdp = (const struct xdp *)driver;

	for (unsigned i = 0; i < xdp->port_count; i++)
		attachment_describe(&xdp->station.ports[i], state, i);
}

static void count(const struct driver *driver, struct counters *total)
{
	const struct xdp *xdp = (const struct xdp *)driver;

	gate_count(&xdp->station.gate, total);
	for (unsigned i = 0; i < xdp->port_count; i++)
		total->drops[DROP_PORT_MISSED] += attachment_missed(&xdp->station.ports[i]);
}

/* One that the host had may have moved to another machine since. */
static uint16_t own_addresses(const struct driver *driver, uint8_t port)
{
	const struct gate_port *rules = &((const struct xdp *)driver)->port_rules[port];
	uint16_t own = 0;

	for (unsigned i = 0; i < SETTINGS_MAX_PORT_ADDRESSES; i++)
		own |= (rules->ownership[i] == GATE_OURS) << i;
	return own;
}

static bool is_outdated(const struct driver *driver, const struct settings *settings,
			char change[MESSAGE_PROBLEM_BYTES])
{
	const struct xdp *xdp = (const struct xdp *)driver;

	for (unsigned i = 0; i < xdp->port_count; i++)
		if (attachment_is_outdated(&xdp->station.ports[i], change))
			return true;
	return host_has_gained_address(xdp->port_rules, settings, change);
}

static void warn(const struct driver *driver, const struct settings *settings,
		 const struct policy *policy, struct warnings *warnings)
{
	clashes_warn(((const struct xdp *)driver)->port_rules, settings, policy, warnings);
}

static void follow(struct driver *driver, const struct settings *settings,
		   const struct policy *policy, const struct departed *departed)
{
	gate_follow(&((struct xdp *)driver)->station.gate, settings, policy, departed);
}

static void close_all(struct driver *driver)
{
	struct xdp *xdp = (struct xdp *)driver;

	for (unsigned i = 0; i < xdp->port_count; i++)
		attachment_close(&xdp->station.ports[i]);
	for (unsigned i = 0; i < SETTINGS_MAX_LCORES; i++)
		pump_destroy(xdp->station.pumps[i]);
	gate_unload(&xdp->station.gate);
	table_free(xdp);
}

static bool fits(const struct xdp *xdp, const struct gate_rules *rules, size_t spare_bytes)
{
	size_t bytes = gate_bytes(rules);

	for (unsigned i = 0; i < xdp->port_count; i++)
		bytes += (size_t)xdp->station.ports[i].queue_count *
			 xdp->station.ports[i].buffers_per_queue * QUEUE_BUFFER_BYTES;
	if (bytes <= spare_bytes)
		return true;
	log_error("the kernel's lists and the queues do not fit in the %zu MB of memory that is "
		  "available: lower the sizes under `dataplane.tables`, or add memory",
		  spare_bytes >> 20);
	return false;
}

static bool start(struct xdp *xdp, struct settings *settings, const struct policy *policy,
		  size_t spare_bytes)
{
	struct attachment *ports = xdp->station.ports;
	struct gate *gate = &xdp->station.gate;
	struct gate_rules rules;

	for (unsigned i = 0; i < settings->port_count; i++)
		if (!attachment_inspect(&ports[xdp->port_count++], &settings->ports[i]))
			return false;

	gate_plan(&rules, settings);
	for (unsigned i = 0; i < settings->port_count; i++) {
		rules.ports[i].interface_index = ports[i].index;
		rules.ports[i].answers_syns = ports[i].kernel_answers_syns;
		memcpy(rules.ports[i].mac, ports[i].traits.mac, MAC_BYTES);
	}
	if (!host_share_addresses(&rules, settings, policy) || !fits(xdp, &rules, spare_bytes) ||
	    !gate_load(gate, &rules))
		return false;
	memcpy(xdp->port_rules, rules.ports, sizeof(rules.ports));
	gate_follow(gate, settings, policy, NULL);

	for (unsigned i = 0; i < settings->port_count; i++)
		if (!attachment_open(&ports[i], gate, i))
			return false;
	return true;
}

struct driver *xdp_open(struct settings *settings, const struct policy *policy, size_t spare_bytes)
{
	if (!host_can_run_xdp())
		return NULL;

	struct xdp *xdp = table_allocate(1, sizeof(*xdp));
	if (!xdp) {
		log_error("no memory to start in: add some");
		return NULL;
	}
	xdp->driver = (struct driver){
		.add_lcore = add_lcore,
		.run = pump_run,
		.wake = pump_wake,
		.describe = describe,
		.count = count,
		.own_addresses = own_addresses,
		.is_outdated = is_outdated,
		.warn = warn,
		.can_follow = host_suits_policy,
		.follow = follow,
		.close = close_all,
		.kernel_lists = &xdp->station.gate.lists,
	};
	if (start(xdp, settings, policy, spare_bytes))
		return &xdp->driver;
	close_all(&xdp->driver);
	return NULL;
}
