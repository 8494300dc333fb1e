#include "port/crew.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "common/log.h"
#include "common/memory.h"

#define SYNCHRONIZE_PAUSE_US 50

struct crew {
	struct lcore_shared shared;
	struct driver *driver;
	struct lcore *lcores[SETTINGS_MAX_LCORES];
	pthread_t threads[SETTINGS_MAX_LCORES];
	uint8_t running;
};

static cpu_set_t only_cpu(unsigned cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return set;
}

bool crew_reserve_cpus(const struct settings *settings)
{
	cpu_set_t inherited;

	sched_getaffinity(0, sizeof(inherited), &inherited);
	cpu_set_t others = inherited;

	/* Each is tried: an isolated CPU, the best kind, is not among the inherited ones. */
	for (unsigned i = 0; i < settings->lcore_count; i++) {
		unsigned cpu = settings->lcore_cpus[i];
		cpu_set_t wanted = only_cpu(cpu);

		if (sched_setaffinity(0, sizeof(wanted), &wanted) != 0) {
			log_error("CPU %u is absent, offline or outside this process's cpuset: set "
				  "`dataplane.lcores` to CPUs that `lscpu` lists",
				  cpu);
			return false;
		}
		CPU_CLR(cpu, &others);
	}
	sched_setaffinity(0, sizeof(others), CPU_COUNT(&others) > 0 ? &others : &inherited);
	return true;
}

static bool add_lcore(struct crew *crew, uint8_t index, struct engine_settings engine)
{
	const struct settings *settings = engine.settings;

	engine.lcore = index;

	struct lcore *lcore = crew->lcores[index] = crew->driver->add_lcore(crew->driver, &engine);
	if (!lcore)
		return false;
	lcore->shared = &crew->shared;
	lcore->index = index;
	lcore->lcore_count = settings->lcore_count;
	lcore->port_count = settings->port_count;
	for (uint8_t other = 0; other < settings->lcore_count; other++)
		if (other != index && settings->lcore_cpus[other] == settings->lcore_cpus[index])
			lcore->shares_cpu = true;

	engine.counters = &lcore->counters;
	lcore->engine = engine_create(&engine);
	return lcore->engine != NULL;
}

static bool equip(struct crew *crew, const struct engine_settings *engine)
{
	uint8_t count = engine->settings->lcore_count;

	crew->shared.readers = table_allocate(1, rte_rcu_qsbr_get_memsize(count));
	if (!crew->shared.readers || rte_rcu_qsbr_init(crew->shared.readers, count) != 0)
		return false;
	for (uint8_t i = 0; i < count; i++)
		if (!add_lcore(crew, i, *engine))
			return false;
	return true;
}

struct crew *crew_create(struct driver *driver, const struct engine_settings *engine)
{
	struct crew *crew = table_allocate(1, sizeof(*crew));

	if (!crew)
		return NULL;
	crew->shared.settings = engine->settings;
	crew->driver = driver;
	if (!equip(crew, engine)) {
		crew_destroy(crew);
		return NULL;
	}
	return crew;
}

void crew_stop(struct crew *crew)
{
	atomic_store(&crew->shared.unfinished_lcores, crew->running);
	atomic_fetch_or(&crew->shared.orders, ORDER_STOP);
	for (uint8_t i = 0; i < crew->running && crew->driver->wake; i++)
		crew->driver->wake(crew->lcores[i]);
	for (uint8_t i = 0; i < crew->running; i++)
		pthread_join(crew->threads[i], NULL);
	crew->running = 0;
}

void crew_destroy(struct crew *crew)
{
	if (!crew)
		return;
	crew_stop(crew);
	for (uint8_t i = 0; i < crew->shared.settings->lcore_count && crew->lcores[i]; i++)
		engine_destroy(crew->lcores[i]->engine);
	table_free(crew->shared.readers);
	table_free(crew);
}

static void *run_thread(void *argument)
{
	struct lcore *lcore = argument;

	CONTAINER_OF(lcore->shared, struct crew, shared)->driver->run(lcore);
	return NULL;
}

static int start_thread(struct crew *crew, uint8_t index)
{
	cpu_set_t cpu = only_cpu(crew->shared.settings->lcore_cpus[index]);
	pthread_attr_t attributes;

	rte_rcu_qsbr_thread_register(crew->shared.readers, index);
	rte_rcu_qsbr_thread_online(crew->shared.readers, index);

	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(cpu), &cpu);
	int error =
		pthread_create(&crew->threads[index], &attributes, run_thread, crew->lcores[index]);
	pthread_attr_destroy(&attributes);
	return error;
}

bool crew_start(struct crew *crew)
{
	for (; crew->running < crew->shared.settings->lcore_count; crew->running++) {
		int error = start_thread(crew, crew->running);
		char name[16];

		if (error) {
			log_error("cannot start lcore %u (%s): raise the limit on threads, or use "
				  "fewer lcores",
				  crew->running, strerror(error));
			return false;
		}
		snprintf(name, sizeof(name), "lcore-%u", crew->running);
		pthread_setname_np(crew->threads[crew->running], name);
	}
	return true;
}

/* Not rte_rcu_qsbr_synchronize, which would spin on a CPU that an lcore may be waiting for. */
void crew_synchronize(struct crew *crew)
{
	uint64_t token = rte_rcu_qsbr_start(crew->shared.readers);

	while (!rte_rcu_qsbr_check(crew->shared.readers, token, false))
		usleep(SYNCHRONIZE_PAUSE_US);
}

void crew_reload(struct crew *crew, struct reload *reload)
{
	while (crew->running == 0 && !reload_has_finished(reload))
		for (uint8_t i = 0; i < reload->lcore_count; i++)
			engine_reload(crew->lcores[i]->engine, reload, clock_now_ns());

	crew->shared.reload = reload;
	for (uint8_t i = 0; crew->driver->wake && i < crew->running; i++)
		crew->driver->wake(crew->lcores[i]);
	while (!reload_has_finished(reload))
		usleep(SYNCHRONIZE_PAUSE_US);
	crew->shared.reload = NULL;
	crew_synchronize(crew);
}

void crew_announce(struct crew *crew, uint8_t port, uint16_t addresses)
{
	atomic_fetch_or(&crew->shared.orders, ORDER_ANNOUNCE(port, addresses));
	if (crew->driver->wake)
		crew->driver->wake(crew->lcores[0]);
}

void crew_accumulate(const struct crew *crew, struct counters *total)
{
	for (uint8_t i = 0; i < crew->shared.settings->lcore_count; i++) {
		counters_accumulate(total, &crew->lcores[i]->counters);
		total->lcores[i] = counters_load(&crew->lcores[i]->counters);
	}
}
