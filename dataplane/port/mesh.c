#include "port/mesh.h"

#include <rte_ring.h>

#include "common/memory.h"

#define SLOTS_INTO_AN_LCORE 4096
#define LEAST_SLOTS 128

static unsigned ring_slots(unsigned lcores)
{
	return MAX(rte_align32prevpow2(SLOTS_INTO_AN_LCORE / lcores), LEAST_SLOTS);
}

unsigned mesh_capacity(unsigned lcores)
{
	return lcores * (lcores - 1) * ring_slots(lcores);
}

struct rte_ring *mesh_make_ring(unsigned slots)
{
	struct rte_ring *ring = table_allocate(1, rte_ring_get_memsize(slots));

	if (ring)
		rte_ring_init(ring, "mesh", slots, RING_F_SP_ENQ | RING_F_SC_DEQ);
	return ring;
}

bool mesh_init(struct mesh *mesh, unsigned lcores)
{
	unsigned slots = ring_slots(lcores);

	for (unsigned to = 0; to < lcores; to++) {
		for (unsigned from = 0; from < lcores; from++) {
			if (from == to)
				continue;
			mesh->rings[to][from] = mesh_make_ring(slots);
			if (!mesh->rings[to][from])
				return false;
		}
	}
	return true;
}

void mesh_release(struct mesh *mesh)
{
	for (unsigned to = 0; to < SETTINGS_MAX_LCORES; to++)
		for (unsigned from = 0; from < SETTINGS_MAX_LCORES; from++)
			table_free(mesh->rings[to][from]);
}
