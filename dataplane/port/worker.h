/* An lcore of the DPDK driver: it moves buffers between its queues, its rings and its engine. */
#pragma once

#include "port/ferry.h"
#include "port/lcore.h"
#include "port/mesh.h"
#include "port/port.h"

/* Puts its output and the ports' traits in `engine`. NULL if memory is short; see table_free. */
struct lcore *worker_create(const struct ports *ports, struct mesh *mesh, struct ferry *ferry,
			    struct engine_settings *engine);

void worker_run(struct lcore *lcore);
