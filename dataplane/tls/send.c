/* Gathers what the owner writes into records. */
#include <openssl/err.h>

#include "tls/internal.h"

/* Of one record that we write, with room for a key update or an alert beside it. */
#define MOST_OVERHEAD_BYTES 128

static void flush(struct terminator *terminator)
{
	struct channel *channel = terminator->writer;
	int length = (int)channel->layer.unsent_bytes;

	terminator->writer = NULL;
	channel->layer.unsent_bytes = 0;
	if (channel->is_broken || SSL_write(channel->ssl, terminator->unsent, length) == length)
		return;
	/* A FIN could pass what has been sent for all of it. */
	channel_break_off(channel);
	tcp_abort(channel->tcp, channel->endpoint);
	tcp_retry_later(channel->tcp, channel->endpoint);
}

void channel_flush(struct tcp_endpoint *endpoint)
{
	if (endpoint->layer->unsent_bytes > 0)
		flush(channel_of(endpoint)->terminator);
}

static void gather(struct channel *channel, struct span text)
{
	struct terminator *terminator = channel->terminator;
	uint32_t *gathered = &channel->layer.unsent_bytes;

	while (text.length > 0) {
		size_t length = MIN(text.length, sizeof(terminator->unsent) - *gathered);

		terminator->writer = channel;
		memcpy(terminator->unsent + *gathered, text.data, length);
		*gathered += length;
		text = span_after(text, length);
		if (*gathered == sizeof(terminator->unsent))
			flush(terminator);
	}
}

/* The buffers are taken now, so that nothing written can fail to be sent. */
bool channel_write(struct tcp_layer *layer, const struct span *parts, size_t part_count)
{
	struct channel *channel = CONTAINER_OF(layer, struct channel, layer);
	struct terminator *terminator = channel->terminator;
	struct stream *output = &channel->endpoint->send.bytes;
	uint32_t bytes = layer->unsent_bytes;

	if (channel->is_broken || channel->endpoint->state == TCP_STATE_CLOSED)
		return true;
	if (terminator->writer && terminator->writer != channel)
		flush(terminator);
	for (size_t i = 0; i < part_count; i++)
		bytes += parts[i].length;
	bytes += howmany(bytes, SSL3_RT_MAX_PLAIN_LENGTH) * MOST_OVERHEAD_BYTES;
	if (!stream_reserve(output, &channel->tcp->buffers, output->end + bytes, 0)) {
		tcp_retry_later(channel->tcp, channel->endpoint);
		return false;
	}
	for (size_t i = 0; i < part_count; i++)
		gather(channel, parts[i]);
	return true;
}

void channel_close(struct tcp_layer *layer)
{
	struct channel *channel = CONTAINER_OF(layer, struct channel, layer);

	channel_flush(channel->endpoint);
	if (channel->is_established && !channel->is_broken && !channel->has_closed &&
	    SSL_shutdown(channel->ssl) < 0)
		ERR_clear_error();
	channel->has_closed = true;
}
