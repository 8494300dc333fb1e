/* Gives OpenSSL the peer's records, one at a time: the handshake, and then text. */
#include "tls/internal.h"

#define MOST_HANDSHAKE_MESSAGE_BYTES SSL3_RT_MAX_PLAIN_LENGTH

/* OpenSSL would set 170 KB aside on the word of a message's first four bytes. */
static bool messages_are_modest(struct channel *channel, const struct record_header *header)
{
	uint32_t offset = sizeof(*header), end = channel->readable_bytes;

	channel->has_changed_cipher |= header->type == SSL3_RT_CHANGE_CIPHER_SPEC &&
				       SSL_version(channel->ssl) < TLS1_3_VERSION;
	if (header->type != SSL3_RT_HANDSHAKE || channel->has_changed_cipher)
		return true;
	while (offset + channel->message_bytes < end) {
		uint32_t type_and_length;

		offset += channel->message_bytes;
		if (end - offset < sizeof(type_and_length))
			return false;
		stream_copy(&channel->layer.wire, offset, sizeof(type_and_length),
			    (char *)&type_and_length);
		offset += sizeof(type_and_length);
		channel->message_bytes = ntohl(type_and_length) & 0xffffff;
		if (channel->message_bytes > MOST_HANDSHAKE_MESSAGE_BYTES)
			return false;
	}
	channel->message_bytes -= end - offset;
	return true;
}

static bool offer_record(struct channel *channel, struct record_header *header)
{
	channel->readable_bytes = wire_next_record(&channel->layer.wire, header);
	return channel->readable_bytes > 0;
}

/* Whether a call that gave nothing has only run out of records, as it often may. */
static bool merely_wants_more(struct channel *channel, int result,
			      const struct record_header *header, uint32_t offered_bytes)
{
	channel->credit -= EMPTY_RECORD_PRICE;
	return SSL_get_error(channel->ssl, result) == SSL_ERROR_WANT_READ && channel->credit > 0 &&
	       offered_bytes == record_bytes(header);
}

enum handshake_result channel_shake_hands(struct tcp_endpoint *endpoint,
					  const struct policy_service *service)
{
	struct channel *channel = channel_of(endpoint);
	struct record_header header;

	channel->service = service;
	channel_touch(channel);
	while (offer_record(channel, &header)) {
		uint32_t offered_bytes = channel->readable_bytes;
		bool is_modest = messages_are_modest(channel, &header);
		int result = is_modest ? SSL_do_handshake(channel->ssl) : -1;

		if (result == 1) {
			channel->is_established = true;
			return SSL_session_reused(channel->ssl) ? HANDSHAKE_RESUMED
								: HANDSHAKE_FULL;
		}
		if (!is_modest || !merely_wants_more(channel, result, &header, offered_bytes)) {
			channel_break_off(channel);
			return HANDSHAKE_FAILED;
		}
	}
	return HANDSHAKE_UNFINISHED;
}

static void deliver(struct channel *channel, struct span text)
{
	struct stream *input = &channel->endpoint->receive.bytes;

	stream_reserve(input, &channel->tcp->buffers, input->end + text.length, 0);
	stream_store(input, input->end, text);
	input->end += text.length;
	channel->credit = (int32_t)MIN(channel->credit + text.length, MOST_CREDIT);
}

static void receive_record(struct channel *channel, const struct record_header *header)
{
	char *text = channel->terminator->received;
	uint32_t offered_bytes = channel->readable_bytes;
	int length = SSL_read(channel->ssl, text, SSL3_RT_MAX_PLAIN_LENGTH);

	if (length > 0)
		deliver(channel, (struct span){text, (size_t)length});
	else if (SSL_get_error(channel->ssl, length) == SSL_ERROR_ZERO_RETURN)
		channel->layer.has_ended = channel->layer.is_whole = true;
	else if (!merely_wants_more(channel, length, header, offered_bytes))
		channel_break_off(channel);
}

bool channel_receive(struct tcp_endpoint *endpoint)
{
	struct channel *channel = channel_of(endpoint);
	struct tcp_layer *layer = &channel->layer;
	bool was_broken = channel->is_broken;
	struct record_header header;

	while (!layer->has_ended && offer_record(channel, &header)) {
		/* The text takes at most one buffer more than its record gives back. */
		if (channel->tcp->buffers.free_count == 0) {
			channel->readable_bytes = 0;
			tcp_retry_later(channel->tcp, endpoint);
			return true;
		}
		channel_touch(channel);
		receive_record(channel, &header);
	}
	/* Browsers close without close_notify. HTTP's own framing shows what was cut short. */
	if (!layer->has_ended && tcp_wire_has_ended(endpoint)) {
		layer->has_ended = true;
		layer->is_whole = endpoint->receive.has_fin && stream_length(&layer->wire) == 0;
	}
	if (layer->has_ended)
		stream_consume(&layer->wire, &channel->tcp->buffers, stream_length(&layer->wire));
	return channel->is_broken == was_broken;
}
