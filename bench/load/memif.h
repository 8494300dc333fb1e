/*
 * The client's end of a memif link (protocol 2.0, one ring each way). Frames are written and read
 * where they lie in shared memory. That spares the two copies and the buffer that DPDK's driver
 * spends on each, so the generator outruns any server that uses the driver.
 */
#pragma once

#include <stdatomic.h>

#include "common/basics.h"

#define MEMIF_SLOT_BITS 10
#define MEMIF_SLOTS (1 << MEMIF_SLOT_BITS)
#define MEMIF_BUFFER_BYTES 2048
#define MEMIF_WRITE_AHEAD 16

struct memif_descriptor {
	uint16_t flags;
	uint16_t region;
	uint32_t length;
	uint32_t offset;
	uint32_t metadata;
};

/* In both directions the client offers slots up to `head`, and the server is done up to `tail`. */
struct memif_ring {
	uint32_t cookie;
	uint16_t flags;
	_Atomic uint16_t head;
	_Alignas(CACHE_LINE_BYTES) _Atomic uint16_t tail;
	_Alignas(CACHE_LINE_BYTES) struct memif_descriptor descriptors[MEMIF_SLOTS];
};

struct memif_region {
	struct memif_ring outward;
	struct memif_ring inward;
	_Alignas(CACHE_LINE_BYTES) uint8_t outward_buffers[MEMIF_SLOTS][MEMIF_BUFFER_BYTES];
	uint8_t inward_buffers[MEMIF_SLOTS][MEMIF_BUFFER_BYTES];
};

struct memif {
	struct memif_region *region;
	uint16_t written; /* outward slots, whether published or not */
	uint16_t read;    /* inward slots, whether given back or not */
};

/* To the server on an abstract socket, for the life of the process. Exits if that fails. */
void memif_connect(struct memif *link, const char *socket_name);

/* Frames written that the server has not taken yet. */
static inline uint16_t memif_backlog(const struct memif *link)
{
	return link->written -
	       atomic_load_explicit(&link->region->outward.tail, memory_order_acquire);
}

/* The buffer for the next frame. The caller keeps the backlog below MEMIF_SLOTS. */
static inline void *memif_write(struct memif *link, uint32_t length)
{
	unsigned slot = link->written++ % MEMIF_SLOTS;
	unsigned later = (slot + MEMIF_WRITE_AHEAD) % MEMIF_SLOTS;

	/* The server's core read these lines last, and is slow to give them up. */
	__builtin_prefetch(&link->region->outward.descriptors[later], 1);
	__builtin_prefetch(link->region->outward_buffers[later], 1);
	__builtin_prefetch(link->region->outward_buffers[later] + CACHE_LINE_BYTES, 1);
	link->region->outward.descriptors[slot].length = length;
	return link->region->outward_buffers[slot];
}

static inline uint16_t memif_arrived(const struct memif *link)
{
	return atomic_load_explicit(&link->region->inward.tail, memory_order_acquire) - link->read;
}

static inline const uint8_t *memif_peek(const struct memif *link, unsigned ahead)
{
	return link->region->inward_buffers[(link->read + ahead) % MEMIF_SLOTS];
}

/* The frame stays valid until memif_publish. */
static inline const void *memif_read(struct memif *link, uint32_t *length)
{
	unsigned slot = link->read++ % MEMIF_SLOTS;
	struct memif_descriptor *descriptor = &link->region->inward.descriptors[slot];

	*length = descriptor->length;
	descriptor->length = MEMIF_BUFFER_BYTES;
	return link->region->inward_buffers[slot];
}

/* Shows the server what was written, and gives back what was read. */
static inline void memif_publish(struct memif *link)
{
	atomic_store_explicit(&link->region->inward.head, link->read + MEMIF_SLOTS,
			      memory_order_release);
	atomic_store_explicit(&link->region->outward.head, link->written, memory_order_release);
}
