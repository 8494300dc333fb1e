#include "tcp/buffer.h"

#include <sanitizer/asan_interface.h>

#include "common/memory.h"

/* Enough for one request of the default size limits on its way through. */
#define LEAST_BUFFERS 256

void buffer_give_back(struct buffer_pool *pool, struct buffer *buffer)
{
	ASAN_POISON_MEMORY_REGION(buffer->bytes, BUFFER_BYTES);
	buffer->next = pool->first_free;
	pool->first_free = buffer;
	pool->free_count++;
	COUNTER_SET(pool->counters->gauges[GAUGE_BUFFERS], pool->capacity - pool->free_count);
}

struct buffer *buffer_take(struct buffer_pool *pool)
{
	struct buffer *buffer = pool->first_free;

	pool->first_free = buffer->next;
	pool->free_count--;
	COUNTER_SET(pool->counters->gauges[GAUGE_BUFFERS], pool->capacity - pool->free_count);
	ASAN_UNPOISON_MEMORY_REGION(buffer->bytes, BUFFER_BYTES);
	buffer->next = NULL;
	return buffer;
}

bool buffer_pool_init(struct buffer_pool *pool, uint64_t bytes, struct counters *counters)
{
	uint32_t capacity = (uint32_t)MAX(bytes / sizeof(struct buffer), LEAST_BUFFERS);

	*pool = (struct buffer_pool){
		.all = table_allocate(capacity, sizeof(struct buffer)),
		.capacity = capacity,
		.counters = counters,
	};
	if (!pool->all)
		return false;
	for (uint32_t i = capacity; i > 0; i--)
		buffer_give_back(pool, &pool->all[i - 1]);
	return true;
}

void buffer_pool_free(struct buffer_pool *pool)
{
	table_free(pool->all);
}
