#include <ctype.h>
#include <openssl/err.h>

#include "tls/internal.h"

#define MOST_HANDSHAKE_MESSAGE_BYTES SSL3_RT_MAX_PLAIN_LENGTH

/* Of one record that we write, with room for a key update or an alert beside it. */
#define MOST_OVERHEAD_BYTES 128

/* A key update costs far more than its bytes, so records without text must be paid for by text. */
#define EMPTY_RECORD_PRICE 16384
#define MOST_CREDIT (64 * EMPTY_RECORD_PRICE)

struct record_header {
	uint8_t type;
	uint8_t major, minor;
	uint8_t length[2];
};

static struct channel *channel_of(const struct tcp_endpoint *endpoint)
{
	return CONTAINER_OF(endpoint->layer, struct channel, layer);
}

/* Records */

static bool read_header(struct stream *wire, struct record_header *header)
{
	if (stream_length(wire) < sizeof(*header))
		return false;
	stream_copy(wire, 0, sizeof(*header), (char *)header);
	return true;
}

static uint32_t record_bytes(const struct record_header *header)
{
	return sizeof(*header) + (header->length[0] << 8 | header->length[1]);
}

/* Of one that cannot be right, the header is enough for OpenSSL to refuse it. 0: not whole yet. */
static uint32_t next_record_bytes(struct stream *wire, struct record_header *header)
{
	if (!read_header(wire, header))
		return 0;
	if (header->major != SSL3_VERSION_MAJOR || record_bytes(header) > TLS_MOST_RECORD_BYTES)
		return sizeof(*header);
	return stream_length(wire) >= record_bytes(header) ? record_bytes(header) : 0;
}

enum first_record channel_inspect(struct stream *input)
{
	struct span start = stream_peek(input, 0);
	struct record_header header;

	if (start.length > 0 && start.data[0] != SSL3_RT_HANDSHAKE)
		return isupper((unsigned char)start.data[0]) ? FIRST_RECORD_HTTP
							     : FIRST_RECORD_NONSENSE;
	switch (next_record_bytes(input, &header)) {
	case 0:
		return FIRST_RECORD_PARTIAL;
	case sizeof(header):
		return FIRST_RECORD_NONSENSE;
	default:
		return FIRST_RECORD_WHOLE;
	}
}

bool channel_has_record(struct tcp_endpoint *endpoint)
{
	return next_record_bytes(tcp_wire(endpoint), &(struct record_header){0}) > 0;
}

/* OpenSSL's view of the connection */

static int read_wire(BIO *bio, char *out, size_t room, size_t *length)
{
	struct channel *channel = BIO_get_data(bio);
	uint32_t taken = (uint32_t)MIN(room, channel->readable_bytes);

	BIO_clear_retry_flags(bio);
	if (taken == 0) {
		BIO_set_retry_read(bio);
		return false;
	}
	stream_copy(&channel->layer.wire, 0, taken, out);
	stream_consume(&channel->layer.wire, &channel->tcp->buffers, taken);
	channel->readable_bytes -= taken;
	*length = taken;
	return true;
}

static int write_wire(BIO *bio, const char *bytes, size_t length, size_t *written)
{
	struct channel *channel = BIO_get_data(bio);

	BIO_clear_retry_flags(bio);
	*written = length;
	return !channel->has_closed &&
	       tcp_write_wire(channel->tcp, channel->endpoint, &(struct span){bytes, length}, 1);
}

static long control_wire(BIO *bio, int command, long number, void *pointer)
{
	(void)bio;
	(void)number;
	(void)pointer;
	return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *channel_create_wire_method(void)
{
	BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "wire");

	if (method) {
		BIO_meth_set_read_ex(method, read_wire);
		BIO_meth_set_write_ex(method, write_wire);
		BIO_meth_set_ctrl(method, control_wire);
	}
	return method;
}

static int on_server_name(SSL *ssl, int *alert, void *unused)
{
	const struct channel *channel = BIO_get_data(SSL_get_rbio(ssl));
	const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);

	(void)unused;
	*alert = SSL_AD_INTERNAL_ERROR;
	return SSL_set_SSL_CTX(ssl, keyring_choose(channel->terminator->keyring, channel->service,
						   span_of(name ?: "")))
		       ? SSL_TLSEXT_ERR_OK
		       : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int on_ticket(SSL *ssl, unsigned char *name, unsigned char *vector, EVP_CIPHER_CTX *cipher,
		     EVP_MAC_CTX *mac, int issues)
{
	const struct channel *channel = BIO_get_data(SSL_get_rbio(ssl));
	struct terminator *terminator = channel->terminator;
	uint64_t now_ns = channel->tcp->network->now_ns, first_ns = 0;

	if (atomic_compare_exchange_strong(&terminator->all->first_handshake_ns, &first_ns, now_ns))
		first_ns = now_ns;
	tickets_rotate(&terminator->tickets, now_ns - MIN(now_ns, first_ns));
	return tickets_prepare(&terminator->tickets, name, vector, cipher, mac, issues);
}

void channel_set_callbacks(SSL_CTX *context)
{
	SSL_CTX_set_tlsext_servername_callback(context, on_server_name);
	SSL_CTX_set_tlsext_ticket_key_evp_cb(context, on_ticket);
}

/* Writing */

static void break_off(struct channel *channel)
{
	ERR_clear_error();
	channel->is_broken = true;
	channel->layer.has_ended = true;
}

static void flush(struct terminator *terminator)
{
	struct channel *channel = terminator->writer;
	int length = (int)channel->layer.unsent_bytes;

	terminator->writer = NULL;
	channel->layer.unsent_bytes = 0;
	if (channel->is_broken || SSL_write(channel->ssl, terminator->unsent, length) == length)
		return;
	/* A FIN could pass what has been sent for all of it. */
	break_off(channel);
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
static bool write_text(struct tcp_layer *layer, const struct span *parts, size_t part_count)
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

static void notify_close(struct tcp_layer *layer)
{
	struct channel *channel = CONTAINER_OF(layer, struct channel, layer);

	channel_flush(channel->endpoint);
	if (channel->is_established && !channel->is_broken && !channel->has_closed &&
	    SSL_shutdown(channel->ssl) < 0)
		ERR_clear_error();
	channel->has_closed = true;
}

/* The table */

static void count_open(struct channel *channel, int change)
{
	channel->terminator->open_count += change;
	COUNTER_SET(channel->tcp->network->counters->gauges[GAUGE_TLS_SESSIONS],
		    channel->terminator->open_count);
}

static void touch(struct channel *channel)
{
	TAILQ_REMOVE(&channel->terminator->open, channel, link);
	TAILQ_INSERT_TAIL(&channel->terminator->open, channel, link);
}

bool channel_is_available(const struct terminator *terminator)
{
	return !TAILQ_EMPTY(&terminator->free);
}

struct tcp_endpoint *channel_next_stalest(struct terminator *terminator)
{
	struct channel *channel = TAILQ_FIRST(&terminator->open);

	if (!channel)
		return NULL;
	touch(channel);
	return channel->endpoint;
}

bool channel_open(struct terminator *terminator, struct tcp_stack *tcp,
		  struct tcp_endpoint *endpoint, const struct policy_service *service)
{
	struct channel *channel = TAILQ_FIRST(&terminator->free);
	SSL *ssl = SSL_new(keyring_choose(terminator->keyring, service, SPAN("")));
	BIO *wire = BIO_new_ex(terminator->library, terminator->all->wire_method);

	if (!ssl || !wire) {
		SSL_free(ssl);
		BIO_free(wire);
		ERR_clear_error();
		return false;
	}
	TAILQ_REMOVE(&terminator->free, channel, link);
	*channel = (struct channel){
		.layer = {.write = write_text, .close = notify_close},
		.terminator = terminator,
		.tcp = tcp,
		.endpoint = endpoint,
		.ssl = ssl,
		.credit = MOST_CREDIT,
	};
	TAILQ_INSERT_TAIL(&terminator->open, channel, link);
	count_open(channel, 1);

	BIO_set_data(wire, channel);
	BIO_set_init(wire, true);
	SSL_set_bio(ssl, wire, wire);
	SSL_set_accept_state(ssl);
	tcp_add_layer(endpoint, &channel->layer);
	return true;
}

void channel_release(struct tcp_endpoint *endpoint)
{
	struct channel *channel = channel_of(endpoint);
	struct terminator *terminator = channel->terminator;

	if (terminator->writer == channel)
		terminator->writer = NULL;
	SSL_free(channel->ssl);
	endpoint->layer = NULL;
	TAILQ_REMOVE(&terminator->open, channel, link);
	TAILQ_INSERT_HEAD(&terminator->free, channel, link);
	count_open(channel, -1);
}

/* Reading */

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
	channel->readable_bytes = next_record_bytes(&channel->layer.wire, header);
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
	touch(channel);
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
			break_off(channel);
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
		break_off(channel);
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
		touch(channel);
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
