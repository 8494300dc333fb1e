/*
 * A ring from every lcore to every other. With one producer and one consumer on each, no lcore
 * ever waits for another, not even for one that has lost its CPU.
 */
#pragma once

#include "common/settings.h"

struct rte_ring;

struct mesh {
	struct rte_ring *rings[SETTINGS_MAX_LCORES][SETTINGS_MAX_LCORES]; /* [to][from] */
};

/* How many buffers all the rings can hold together. */
unsigned mesh_capacity(unsigned lcores);

/* For one producer and one consumer, and for table_free. `slots` is a power of two. */
struct rte_ring *mesh_make_ring(unsigned slots);

/* Fills a zeroed mesh. False when memory is short. */
bool mesh_init(struct mesh *mesh, unsigned lcores);
void mesh_release(struct mesh *mesh);
