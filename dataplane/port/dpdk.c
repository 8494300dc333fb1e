#include "port/dpdk.h"

#include "common/log.h"
#include "common/memory.h"
#include "port/eal.h"
#include "port/worker.h"

struct dpdk {
	struct driver driver;
	struct ports ports;
	struct mesh mesh;
	struct lcore *lcores[SETTINGS_MAX_LCORES];
};

static struct lcore *add_lcore(struct driver *driver, struct engine_settings *engine)
{
	struct dpdk *dpdk = (struct dpdk *)driver;

	return dpdk->lcores[engine->lcore] = worker_create(&dpdk->ports, &dpdk->mesh, engine);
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
	const struct ports *ports = &((const struct dpdk *)driver)->ports;

	for (unsigned i = 0; i < ports->count; i++)
		total->drops[DROP_PORT_MISSED] += port_missed(&ports->each[i]);
}

static void close_all(struct driver *driver)
{
	struct dpdk *dpdk = (struct dpdk *)driver;

	for (unsigned i = 0; i < SETTINGS_MAX_LCORES; i++)
		table_free(dpdk->lcores[i]);
	mesh_release(&dpdk->mesh);
	ports_close(&dpdk->ports);
	table_free(dpdk);
}

struct driver *dpdk_open(const struct settings *settings)
{
	struct dpdk *dpdk = table_allocate(1, sizeof(*dpdk));

	if (!dpdk || !mesh_init(&dpdk->mesh, settings->lcore_count)) {
		log_error("no memory for the rings between lcores: use fewer lcores");
	} else if (ports_open(&dpdk->ports, settings)) {
		dpdk->driver = (struct driver){
			.add_lcore = add_lcore,
			.run = worker_run,
			.describe = describe,
			.count = count,
			.close = close_all,
		};
		return &dpdk->driver;
	}
	if (dpdk)
		close_all(&dpdk->driver);
	return NULL;
}
