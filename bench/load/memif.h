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
/* An odd number of lines, or the frames' first lines would compete for a few sets of the cache. */
#define MEMIF_BUFFER_BYTES (25 * CACHE_LINE_BYTES)
#define MEMIF_WRITE_AHEAD 32
#define MEMIF_SERVER_BURST 32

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
	/* For a server in this process. It is called whenever frames are published. */
	void (*serve)(struct memif *link);
	uint16_t written; /* outward slots, whether published or not */
	uint16_t published;
	uint16_t read; /* inward slots, whether given back or not */
};

/* To the server on an abstract socket, for the life of the process. Exits if that fails. */
void memif_connect(struct memif *link, const char *socket_name);

/* To a server in this process, which must take every frame each time that it is called. */
void memif_connect_locally(struct memif *link, void (*serve)(struct memif *link));

/* Throws away what the server has sent since the last play. */
void memif_discard(struct memif *link);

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

/* How many frames can be read, up to `most`. Starts bringing them over from the server's core. */
static inline unsigned memif_fetch(const struct memif *link, unsigned most)
{
	const struct memif_ring *ring = &link->region->inward;
	uint16_t arrived = atomic_load_explicit(&ring->tail, memory_order_acquire) - link->read;
	unsigned count = MIN(arrived, most);

	for (unsigned i = 0; i < count; i++) {
		unsigned slot = (link->read + i) % MEMIF_SLOTS;

		__builtin_prefetch(&ring->descriptors[slot], 1);
		__builtin_prefetch(link->region->inward_buffers[slot]);
	}
	for (unsigned i = 0; i < count; i++) {
		unsigned slot = (link->read + i) % MEMIF_SLOTS;

		for (unsigned offset = CACHE_LINE_BYTES; offset < ring->descriptors[slot].length;
		     offset += CACHE_LINE_BYTES)
			__builtin_prefetch(link->region->inward_buffers[slot] + offset);
	}
	return count;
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
	link->published = link->written;
	if (link->serve)
		link->serve(link);
}

/* Times that the server was given more frames, and those at which it had less than a burst left. */
struct memif_top_ups {
	uint64_t all;
	uint64_t late;
};

/* Call it just before memif_publish. */
static inline void memif_count_top_up(const struct memif *link, struct memif_top_ups *top_ups)
{
	uint16_t unpublished = link->written - link->published;

	top_ups->all++;
	top_ups->late += memif_backlog(link) - unpublished < MEMIF_SERVER_BURST;
}

static inline bool memif_starved_server(const struct memif_top_ups *top_ups)
{
	return top_ups->late > top_ups->all / 10;
}
