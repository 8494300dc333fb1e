/*
 * One direction's bytes, in a chain of pooled buffers and addressed by sequence number. An empty
 * stream holds no buffer. Bytes may be stored past `end`, with gaps, while they await reassembly.
 */
#pragma once

#include "common/span.h"
#include "tcp/buffer.h"

struct stream {
	struct buffer *first;
	struct buffer *last;
	struct buffer *recent; /* where the last search ended, and the next one starts */
	uint32_t start;
	uint32_t end;        /* of the bytes that can be read */
	uint32_t stored_end; /* of all that is stored */
	uint32_t buffer_count;
};

static inline void stream_init(struct stream *stream, uint32_t start)
{
	*stream = (struct stream){.start = start, .end = start, .stored_end = start};
}

static inline uint32_t stream_length(const struct stream *stream)
{
	return stream->end - stream->start;
}

/* Makes room up to `end`, unless that would leave the pool with fewer than `keep_free`. */
bool stream_reserve(struct stream *stream, struct buffer_pool *pool, uint32_t end,
		    uint32_t keep_free);

/* Into reserved room. The caller moves `end`. */
void stream_store(struct stream *stream, uint32_t position, struct span bytes);

/* The readable bytes at `offset` from the start that lie together: empty only at the end. */
struct span stream_peek(struct stream *stream, uint32_t offset);

void stream_copy(struct stream *stream, uint32_t offset, uint32_t length, char *out);

/* The first `length` bytes in one piece: in place if they already are, else in `scratch`. */
struct span stream_view(struct stream *stream, uint32_t length, char *scratch);

void stream_consume(struct stream *stream, struct buffer_pool *pool, uint32_t length);

/* Gives back every buffer, whatever it holds. */
void stream_clear(struct stream *stream, struct buffer_pool *pool);
