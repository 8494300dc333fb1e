#include "port/lcore.h"

#include "engine/announce.h"

/* For the last frames, which another lcore or the kernel may still have to send. */
#define LAST_FRAMES_NS (2 * NS_PER_MS)

static bool winds_down(struct lcore *lcore, uint64_t now_ns)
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

bool lcore_obeys(struct lcore *lcore, uint64_t orders, uint64_t now_ns)
{
	if (lcore->index == 0 && orders != ORDER_STOP) {
		orders = atomic_fetch_and(&lcore->shared->orders, ORDER_STOP);
		for (uint8_t port = 0; port < lcore->port_count; port++)
			engine_announce(lcore->engine, port,
					(uint16_t)(orders >> ORDER_ANNOUNCE_SHIFT(port)), now_ns);
	}
	return !(orders & ORDER_STOP) || winds_down(lcore, now_ns);
}
