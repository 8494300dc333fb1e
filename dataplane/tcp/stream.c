#include "tcp/stream.h"

#include "net/segment.h"

bool stream_reserve(struct stream *stream, struct buffer_pool *pool, uint32_t end,
		    uint32_t keep_free)
{
	uint32_t reserved = stream->last ? stream->last->position + BUFFER_BYTES : stream->start;

	if (!sequence_before(reserved, end))
		return true;
	if (pool->free_count < keep_free + howmany(end - reserved, BUFFER_BYTES))
		return false;

	for (; sequence_before(reserved, end); reserved += BUFFER_BYTES) {
		struct buffer *buffer = buffer_take(pool);

		buffer->position = reserved;
		*(stream->last ? &stream->last->next : &stream->first) = buffer;
		stream->last = buffer;
		stream->buffer_count++;
	}
	return true;
}

static struct buffer *locate(struct stream *stream, uint32_t position)
{
	if (!sequence_before(position, stream->last->position))
		return stream->last;

	struct buffer *buffer = stream->recent;
	if (!buffer || sequence_before(position, buffer->position))
		buffer = stream->first;
	while (position - buffer->position >= BUFFER_BYTES)
		buffer = buffer->next;
	stream->recent = buffer;
	return buffer;
}

void stream_store(struct stream *stream, uint32_t position, struct span bytes)
{
	if (bytes.length == 0)
		return;
	for (struct buffer *buffer = locate(stream, position); bytes.length;
	     buffer = buffer->next) {
		uint32_t offset = position - buffer->position;
		uint32_t length = (uint32_t)MIN(bytes.length, BUFFER_BYTES - offset);

		memcpy(buffer->bytes + offset, bytes.data, length);
		bytes = span_after(bytes, length);
		position += length;
	}
	stream->stored_end = sequence_max(stream->stored_end, position);
}

struct span stream_peek(struct stream *stream, uint32_t offset)
{
	uint32_t position = stream->start + offset;

	if (position == stream->end)
		return SPAN("");

	const struct buffer *buffer = locate(stream, position);
	uint32_t skipped = position - buffer->position;
	return (struct span){buffer->bytes + skipped,
			     MIN(stream->end - position, BUFFER_BYTES - skipped)};
}

void stream_copy(struct stream *stream, uint32_t offset, uint32_t length, char *out)
{
	for (uint32_t end = offset + length; offset < end;) {
		struct span piece = stream_peek(stream, offset);

		piece.length = MIN(piece.length, end - offset);
		out = span_put(out, piece);
		offset += piece.length;
	}
}

struct span stream_view(struct stream *stream, uint32_t length, char *scratch)
{
	struct span piece = stream_peek(stream, 0);

	if (piece.length >= length)
		return (struct span){piece.data, length};
	stream_copy(stream, 0, length, scratch);
	return (struct span){scratch, length};
}

void stream_consume(struct stream *stream, struct buffer_pool *pool, uint32_t length)
{
	stream->start += length;

	bool is_empty = stream->start == stream->stored_end;
	while (stream->first &&
	       (is_empty || stream->start - stream->first->position >= BUFFER_BYTES)) {
		struct buffer *done = stream->first;

		stream->first = done->next;
		stream->buffer_count--;
		if (stream->recent == done)
			stream->recent = NULL;
		buffer_give_back(pool, done);
	}
	if (!stream->first)
		stream->last = NULL;
}

void stream_clear(struct stream *stream, struct buffer_pool *pool)
{
	stream->stored_end = stream->end;
	stream_consume(stream, pool, stream_length(stream));
}
