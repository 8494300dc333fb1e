#include "port/pool.h"

#include <linux/bpf.h>

#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include "net/frame.h"

#define CACHE_BUFFERS (POOL_BUFFERS_PER_LCORE / 2) /* a cache overfills before it is flushed */
#define SMALL_PAGE_BYTES 4096

/* With the default ring, an lcore that loses its CPU in mid-call would stall all the others. */
#define POOL_DRIVER "lf_stack"

_Static_assert(RTE_MBUF_DEFAULT_DATAROOM - XDP_PACKET_HEADROOM >= FRAME_ROOM_BYTES,
	       "a frame has its room even where XDP takes some");

size_t pool_bytes(unsigned buffers)
{
	return (size_t)buffers * (SMALL_PAGE_BYTES + CACHE_LINE_BYTES);
}

/*
 * DPDK lets no buffer cross a page. On small pages that starts every buffer at the same offset,
 * where a whole burst competes for one set of the cache. Devices then use virtual addresses, so
 * the buffers can lie end to end.
 */
static struct rte_mempool *create_packed(const char *name, unsigned buffers)
{
	struct rte_mempool *pool = rte_mempool_create_empty(
		name, buffers, sizeof(struct rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE, CACHE_BUFFERS,
		sizeof(struct rte_pktmbuf_pool_private), SOCKET_ID_ANY,
		RTE_MEMPOOL_F_NO_IOVA_CONTIG);

	if (!pool || rte_mempool_set_ops_byname(pool, POOL_DRIVER, NULL) != 0)
		return NULL;
	rte_pktmbuf_pool_init(pool, NULL);

	size_t bytes = (size_t)buffers * (pool->header_size + pool->elt_size + pool->trailer_size);
	const struct rte_memzone *zone = rte_memzone_reserve(name, bytes, SOCKET_ID_ANY, 0);
	if (!zone ||
	    rte_mempool_populate_iova(pool, zone->addr, zone->iova, bytes, NULL, NULL) <= 0)
		return NULL;
	rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
	return pool;
}

struct rte_mempool *pool_create(const struct device *device, uint16_t port_id, unsigned buffers)
{
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "frames%u", port_id);
	/* Zero-copy AF_XDP does need each buffer within a page. */
	if (!rte_eal_has_hugepages() && device->kind != DEVICE_AF_XDP)
		return create_packed(name, buffers);

	int socket = rte_eal_has_hugepages() ? rte_eth_dev_socket_id(port_id) : SOCKET_ID_ANY;
	return rte_pktmbuf_pool_create_by_ops(name, buffers, CACHE_BUFFERS, 0,
					      RTE_MBUF_DEFAULT_BUF_SIZE, socket, POOL_DRIVER);
}
