/*
 * The packet loop: one thread that moves frames between a driver and its engine. Once it runs,
 * other threads may only read its counters.
 */
#pragma once

#include <sched.h>
#include <stdatomic.h>

#include "engine/reload.h"
#include "port/clock.h"

#include <rte_rcu_qsbr.h> /* last, since DPDK defines NS_PER_S too; it needs no EAL */

/* What the control thread asks of lcores. One word holds it all, so a turn reads no other. */
#define ORDER_STOP UINT64_C(1)
/* For the first lcore, which clears it. `addresses` has a bit for each of the port's. */
#define ORDER_ANNOUNCE_SHIFT(port) (16 * ((port) + 1))
#define ORDER_ANNOUNCE(port, addresses) ((uint64_t)(addresses) << ORDER_ANNOUNCE_SHIFT(port))

/* What all the lcores of a box have in common. */
struct lcore_shared {
	const struct settings *settings;
	struct rte_rcu_qsbr *readers;  /* of the lists; an lcore's number is its id there */
	struct reload *_Atomic reload; /* while one is under way */
	_Atomic uint64_t orders;
	atomic_uint unfinished_lcores; /* once stopping: those that still have connections */
};

/* The first member of a driver's own lcore. The crew fills it in. */
struct lcore {
	struct lcore_shared *shared;
	struct engine *engine;
	uint8_t index;
	uint8_t lcore_count;
	uint8_t port_count;
	bool shares_cpu;
	bool crowds_a_ring; /* another lcore is falling behind what we give it */
	bool has_finished;
	uint64_t leaves_at_ns;
	struct counters counters;
};

/* A turn's share of the orders. False once every lcore has finished its requests for a stop. */
bool lcore_obeys(struct lcore *lcore, uint64_t orders, uint64_t now_ns);

/*
 * `take_turn` handles one burst from every source and returns whether any had frames. `rest` is
 * called when none has had any for `patience_ns`. Inlined, so that both are direct calls.
 */
static inline __attribute__((always_inline)) void
lcore_loop(struct lcore *lcore, bool (*take_turn)(struct lcore *lcore, uint64_t now_ns),
	   void (*rest)(struct lcore *lcore), uint64_t patience_ns)
{
	struct lcore_shared *shared = lcore->shared;
	bool may_rest = shared->settings->idle == IDLE_SLEEP;
	uint64_t now_ns = clock_now_ns();
	uint64_t last_busy_ns = now_ns;

	for (;;) {
		uint64_t orders = atomic_load_explicit(&shared->orders, memory_order_acquire);

		if (UNLIKELY(orders)) {
			if (!lcore_obeys(lcore, orders, now_ns))
				return;
			/* In a stop, nothing would wake it when the others finish. */
			may_rest &= !(orders & ORDER_STOP);
		}

		uint64_t start_ns = now_ns;
		struct reload *reload = atomic_load_explicit(&shared->reload, memory_order_acquire);
		bool busy = false;

		if (UNLIKELY(reload)) {
			busy = engine_reload(lcore->engine, reload, start_ns);
			last_busy_ns = start_ns; /* no rest, even while it waits for the others */
		}
		busy |= take_turn(lcore, start_ns);
		rte_rcu_qsbr_quiescent(shared->readers, lcore->index);
		if (!busy && may_rest && start_ns - last_busy_ns > patience_ns)
			rest(lcore);
		else if (lcore->shares_cpu && (!busy || lcore->crowds_a_ring))
			sched_yield();
		lcore->crowds_a_ring = false;

		now_ns = clock_now_ns();
		if (busy) {
			COUNTER_ADD(lcore->counters.events[EVENT_BUSY_NS], now_ns - start_ns);
			last_busy_ns = now_ns;
		}
	}
}
