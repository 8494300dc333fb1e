#include "port/pool.h"

#include <linux/bpf.h>

#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include "net/frame.h"

#define CACHE_BUFFERS (POOL_BUFFERS_PER_LCORE / 2) /* a cache overfills before it is flushed */
#define SMALL_PAGE_BYTES 4096
#define BUFFER_HEADER_BYTES RTE_ALIGN_CEIL(sizeof(struct rte_mempool_objhdr), RTE_MEMPOOL_ALIGN)

/* With the default ring, an lcore that loses its CPU in mid-call would stall all the others. */
#define POOL_DRIVER "lf_stack"

_Static_assert(RTE_MBUF_DEFAULT_DATAROOM - XDP_PACKET_HEADROOM >= FRAME_ROOM_BYTES,
	       "a frame has its room even where XDP takes some");

size_t pool_bytes(unsigned buffers)
{
	return (size_t)buffers * (SMALL_PAGE_BYTES + CACHE_LINE_BYTES);
}

/* Buffers end to end in one run of virtual memory, whatever pages they cross. */
static struct rte_mempool *create_packed(const char *name, unsigned buffers, unsigned buffer_bytes,
					 unsigned flags, int socket)
{
	struct rte_mempool *pool = rte_mempool_create_empty(
		name, buffers, buffer_bytes, CACHE_BUFFERS, sizeof(struct rte_pktmbuf_pool_private),
		socket, flags | RTE_MEMPOOL_F_NO_IOVA_CONTIG);

	if (!pool || rte_mempool_set_ops_byname(pool, POOL_DRIVER, NULL) != 0)
		return NULL;
	rte_pktmbuf_pool_init(pool, NULL);

	size_t bytes = (size_t)buffers * (pool->header_size + pool->elt_size + pool->trailer_size);
	const struct rte_memzone *zone =
		rte_memzone_reserve_aligned(name, bytes, socket, 0, SMALL_PAGE_BYTES);
	if (!zone ||
	    rte_mempool_populate_iova(pool, zone->addr, zone->iova, bytes, NULL, NULL) <= 0)
		return NULL;
	rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
	return pool;
}

struct rte_mempool *pool_create(const struct device *device, uint16_t port_id, unsigned buffers)
{
	int socket = rte_eal_has_hugepages() ? rte_eth_dev_socket_id(port_id) : SOCKET_ID_ANY;
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "frames%u", port_id);
	/*
	 * The af_xdp driver shows the kernel only as much memory as the buffers would take without
	 * gaps, and a zero-copy buffer must not cross a page. A page for each satisfies both.
	 */
	if (device->kind == DEVICE_AF_XDP)
		return create_packed(name, buffers, SMALL_PAGE_BYTES - BUFFER_HEADER_BYTES,
				     RTE_MEMPOOL_F_NO_SPREAD, socket);
	/*
	 * On small pages DPDK would start every buffer at the same offset in its page, where a
	 * whole burst competes for one set of the cache. Devices use virtual addresses then, and
	 * need no gaps.
	 */
	if (!rte_eal_has_hugepages())
		return create_packed(name, buffers,
				     sizeof(struct rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE, 0,
				     socket);
	return rte_pktmbuf_pool_create_by_ops(name, buffers, CACHE_BUFFERS, 0,
					      RTE_MBUF_DEFAULT_BUF_SIZE, socket, POOL_DRIVER);
}
