/* The pools that frame buffers come from. They last as long as the process. */
#pragma once

#include "port/device.h"

struct rte_mempool;

/* Free buffers that one lcore may keep to itself. */
#define POOL_BUFFERS_PER_LCORE 512

/* The most of DPDK's memory that a pool of this many buffers takes. */
size_t pool_bytes(unsigned buffers);

/* NULL when memory is short. */
struct rte_mempool *pool_create(const struct device *device, uint16_t port_id, unsigned buffers);
