#include "port/lcore.h"

/* For the last frames, which another lcore or the kernel may still have to send. */
#define LAST_FRAMES_NS (2 * NS_PER_MS)

bool lcore_winds_down(struct lcore *lcore, uint64_t now_ns)
{
	struct lcore_shared *shared = lcore->shared;

	if (!lcore->has_finished && engine_wind_down(lcore->engine, now_ns)) {
		lcore->has_finished = true;
		atomic_fetch_sub(&shared->unfinished_lcores, 1);
	}
	/* The others' frames may come through this lcore's queues. */
	if (!lcore->leaves_at_ns && atomic_load(&shared->unfinished_lcores) == 0)
		lcore->leaves_at_ns = now_ns + LAST_FRAMES_NS;
	return !lcore->leaves_at_ns || now_ns < lcore->leaves_at_ns;
}
