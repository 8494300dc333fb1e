/*
 * The packet loop: one thread that moves frames between its queues, its rings and its engine.
 * Once it runs, other threads may only read its counters.
 */
#pragma once

#include <stdatomic.h>

#include "engine/engine.h"
#include "port/mesh.h"
#include "port/port.h"

struct lcore;
struct rte_rcu_qsbr;

/* What all the lcores of a box have in common. */
struct lcore_shared {
	const struct settings *settings;
	const struct ports *ports;
	struct rte_rcu_qsbr *readers; /* of the lists; an lcore's number is its id there */
	atomic_bool stopping;
	struct mesh mesh;
};

/* Completes `engine` for lcore `index` and creates it. NULL when memory is short. */
struct lcore *lcore_create(struct lcore_shared *shared, uint8_t index,
			   struct engine_settings engine);
void lcore_destroy(struct lcore *lcore);

/* Returns once `stopping` is set. */
void lcore_run(struct lcore *lcore);

const struct counters *lcore_counters(const struct lcore *lcore);
