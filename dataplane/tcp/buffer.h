/* The pool of buffers that hold bytes in flight. Each lcore owns one, fixed at start. */
#pragma once

#include "common/counters.h"

#define BUFFER_BYTES 2032

struct buffer {
	struct buffer *next;
	uint32_t position; /* the sequence number of bytes[0], while part of a stream */
	_Alignas(16) char bytes[BUFFER_BYTES];
};

struct buffer_pool {
	struct buffer *all;
	struct buffer *first_free;
	uint32_t capacity;
	uint32_t free_count;
	struct counters *counters;
};

bool buffer_pool_init(struct buffer_pool *pool, uint64_t bytes, struct counters *counters);
void buffer_pool_free(struct buffer_pool *pool);

/* The caller has checked `free_count`. */
struct buffer *buffer_take(struct buffer_pool *pool);
void buffer_give_back(struct buffer_pool *pool, struct buffer *buffer);

/* The last quarter is kept for small messages, so bulk transfers cannot starve an order. */
#define BUFFER_SMALL_MESSAGE_BYTES 8192

static inline uint32_t buffer_pool_reserve(const struct buffer_pool *pool)
{
	return pool->capacity / 4;
}

static inline bool buffer_pool_is_scarce(const struct buffer_pool *pool)
{
	return pool->free_count <= buffer_pool_reserve(pool);
}

/* How many bytes one stream may grow to. It shrinks as the pool fills, so some is always left. */
static inline size_t buffer_pool_share(const struct buffer_pool *pool)
{
	size_t spare = pool->free_count - MIN(pool->free_count, buffer_pool_reserve(pool));

	return MAX(spare * BUFFER_BYTES / 16, BUFFER_BYTES / 2);
}
