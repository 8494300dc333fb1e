/* The bytes as they travel: where records end, and OpenSSL's view of the connection. */
#include <ctype.h>

#include "tls/internal.h"

static bool read_header(struct stream *wire, struct record_header *header)
{
	if (stream_length(wire) < sizeof(*header))
		return false;
	stream_copy(wire, 0, sizeof(*header), (char *)header);
	return true;
}

uint32_t wire_next_record(struct stream *wire, struct record_header *header)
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
	switch (wire_next_record(input, &header)) {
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
	return wire_next_record(tcp_wire(endpoint), &(struct record_header){0}) > 0;
}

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

BIO_METHOD *wire_create_method(void)
{
	BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "wire");

	if (method) {
		BIO_meth_set_read_ex(method, read_wire);
		BIO_meth_set_write_ex(method, write_wire);
		BIO_meth_set_ctrl(method, control_wire);
	}
	return method;
}
