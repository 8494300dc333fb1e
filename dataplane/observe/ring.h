/* The indexes of a ring that one lcore fills and the control thread empties. Neither ever waits. */
#pragma once

#include <stdatomic.h>

#include "common/basics.h"

#define RING_SLOTS 2048
#define RING_NO_SLOT (-1)

struct ring {
	_Alignas(CACHE_LINE_BYTES) _Atomic uint32_t written;
	_Alignas(CACHE_LINE_BYTES) _Atomic uint32_t read;
};

static inline int ring_slot_to_write(const struct ring *ring)
{
	uint32_t written = ring->written;

	return written - ring->read < RING_SLOTS ? (int)(written % RING_SLOTS) : RING_NO_SLOT;
}

static inline void ring_finish_writing(struct ring *ring)
{
	atomic_store_explicit(&ring->written, ring->written + 1, memory_order_release);
}

static inline int ring_slot_to_read(const struct ring *ring)
{
	uint32_t read = ring->read;

	return read != ring->written ? (int)(read % RING_SLOTS) : RING_NO_SLOT;
}

static inline void ring_finish_reading(struct ring *ring)
{
	atomic_store_explicit(&ring->read, ring->read + 1, memory_order_release);
}
