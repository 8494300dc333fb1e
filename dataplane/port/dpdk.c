#include "port/dpdk.h"

#include "common/log.h"
#include "common/memory.h"
#include "port/eal.h"
#include "port/worker.h"

struct dpdk {
	struct driver driver;
	struct ports ports;
	struct mesh mesh;
	struct ferry *ferry; /* NULL without a tap */
	struct lcore *lcores[SETTINGS_MAX_LCORES];
};

static struct lcore *add_lcore(struct driver *driver, struct engine_settings *engine)
{
	struct dpdk *dpdk = (struct dpdk *)driver;

	return dpdk->lcores[engine->lcore] =
		       worker_create(&dpdk->ports, &dpdk->mesh, dpdk->ferry, engine);
}

static void describe(const struct driver *driver, struct dataplane_state *state)
{
	const struct ports *ports = &((const struct dpdk *)driver)->ports;

	state->hugepages = eal_has_hugepages();
	for (unsigned i = 0; i < ports->count; i++)
		state->ports[i] = port_describe(&ports->each[i]);
}

static void count(const struct driver *driver, struct counters *total)
{
	const struct dpdk *dpdk = (const struct dpdk *)driver;

	for (unsigned i = 0; i < dpdk->ports.count; i++)
		total->drops[DROP_PORT_MISSED] += port_missed(&dpdk->ports.each[i]);
	if (dpdk->ferry)
		total->events[EVENT_SENT_BY_HOST] += ferry_count_from_host(dpdk->ferry);
}

/* So that a routing daemon learns of it at once. */
static void note_link(struct driver *driver, uint8_t port, bool is_up)
{
	const struct dpdk *dpdk = (const struct dpdk *)driver;

	if (dpdk->ferry)
		ferry_set_carrier(dpdk->ferry, port, is_up);
}

static void close_all(struct driver *driver)
{
	struct dpdk *dpdk = (struct dpdk *)driver;

	for (unsigned i = 0; i < SETTINGS_MAX_LCORES; i++)
		table_free(dpdk->lcores[i]);
	ferry_stop(dpdk->ferry);
	mesh_release(&dpdk->mesh);
	ports_close(&dpdk->ports);
	table_free(dpdk);
}

static bool open_ports(struct dpdk *dpdk, const struct settings *settings)
{
	if (!ports_open(&dpdk->ports, settings))
		return false;
	if (!ferry_is_needed(settings))
		return true;
	dpdk->ferry = ferry_start(&dpdk->ports, settings);
	return dpdk->ferry != NULL;
}

struct driver *dpdk_open(const struct settings *settings)
{
	struct dpdk *dpdk = table_allocate(1, sizeof(*dpdk));

	if (!dpdk || !mesh_init(&dpdk->mesh, settings->lcore_count)) {
		log_error("no memory for the rings between lcores: use fewer lcores");
	} else if (open_ports(dpdk, settings)) {
		dpdk->driver = (struct driver){
			.add_lcore = add_lcore,
			.run = worker_run,
			.describe = describe,
			.count = count,
			.note_link = note_link,
			.close = close_all,
		};
		return &dpdk->driver;
	}
	if (dpdk)
		close_all(&dpdk->driver);
	return NULL;
}
