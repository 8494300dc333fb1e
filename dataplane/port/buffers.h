/*
 * Every way in which a buffer comes to an lcore or leaves it.
 *
 * DPDK orders these hand-offs in code that ThreadSanitizer cannot follow, so each one is declared
 * to it. That is done buffer by buffer: to declare a whole ring or pool would order everything that
 * two lcores do, and hide our own races.
 */
#pragma once

#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <rte_ring.h>

#if defined(__SANITIZE_THREAD__)
#define THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define THREAD_SANITIZER
#endif
#endif

#ifdef THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>

void AnnotateIgnoreWritesBegin(const char *file, int line); /* and reads */
void AnnotateIgnoreWritesEnd(const char *file, int line);

static inline void enter_dpdk(struct rte_mbuf **given, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		__tsan_release(given[i]);
	AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
}

static inline void leave_dpdk(struct rte_mbuf **taken, unsigned count)
{
	AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
	for (unsigned i = 0; i < count; i++)
		__tsan_acquire(taken[i]);
}
#else
#define enter_dpdk(given, count) ((void)0)
#define leave_dpdk(taken, count) ((void)0)
#endif

static inline struct rte_mbuf *buffer_allocate(struct rte_mempool *pool)
{
	enter_dpdk(NULL, 0);
	struct rte_mbuf *buffer = rte_pktmbuf_alloc(pool);
	leave_dpdk(&buffer, buffer != NULL);
	return buffer;
}

static inline void buffers_free(struct rte_mbuf **buffers, unsigned count)
{
	enter_dpdk(buffers, count);
	rte_pktmbuf_free_bulk(buffers, count);
	leave_dpdk(NULL, 0);
}

static inline unsigned buffers_receive(uint16_t port_id, uint16_t queue, struct rte_mbuf **buffers,
				       unsigned room)
{
	enter_dpdk(NULL, 0);
	unsigned count = rte_eth_rx_burst(port_id, queue, buffers, room);
	leave_dpdk(buffers, count);
	return count;
}

/* Returns how many the port took. The caller keeps the rest. */
static inline unsigned buffers_transmit(uint16_t port_id, uint16_t queue, struct rte_mbuf **buffers,
					unsigned count)
{
	enter_dpdk(buffers, count);
	unsigned taken = rte_eth_tx_burst(port_id, queue, buffers, count);
	leave_dpdk(NULL, 0);
	return taken;
}

static inline unsigned buffers_dequeue(struct rte_ring *ring, struct rte_mbuf **buffers,
				       unsigned room)
{
	enter_dpdk(NULL, 0);
	unsigned count = rte_ring_sc_dequeue_burst(ring, (void **)buffers, room, NULL);
	leave_dpdk(buffers, count);
	return count;
}

/* Returns how many the ring took. The caller keeps the rest. */
static inline unsigned buffers_enqueue(struct rte_ring *ring, struct rte_mbuf **buffers,
				       unsigned count, unsigned *room_left)
{
	enter_dpdk(buffers, count);
	unsigned taken = rte_ring_sp_enqueue_burst(ring, (void **)buffers, count, room_left);
	leave_dpdk(NULL, 0);
	return taken;
}
