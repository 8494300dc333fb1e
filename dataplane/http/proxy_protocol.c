/* The PROXY protocol as HAProxy specifies it: section 2.1 is version 1, and 2.2 is version 2. */
#include "http/client.h"

#include "http/scan.h"

#define TEXT_SIGNATURE SPAN("PROXY ")
#define TEXT_MAX_BYTES 107

#define BINARY_SIGNATURE SPAN("\r\n\r\n\0\r\nQUIT\n")
#define COMMAND_LOCAL 0x20
#define COMMAND_PROXY 0x21
#define TCP_OVER_IPV4 0x11
#define TCP_OVER_IPV6 0x21
#define LAST_FAMILY 3
#define LAST_TRANSPORT 2
#define IPV4_BLOCK_BYTES 12
#define IPV6_BLOCK_BYTES 36

struct binary_header {
	char signature[12];
	uint8_t command;
	uint8_t protocol;
	uint16_t length; /* of what follows, in network byte order */
};

static bool is_port(struct span text)
{
	uint64_t number;

	return http_parse_decimal(text, &number) && number <= UINT16_MAX;
}

/* The destination's family is not held against the line: nginx mixes them on dual-stack sockets. */
static bool parse_words(struct span words, struct address *client)
{
	struct span protocol = http_take_until(&words, ' ');
	struct span source_text = http_take_until(&words, ' ');
	struct address source, destination;

	if (span_equal(protocol, SPAN("UNKNOWN")))
		return true;
	if (!span_equal(protocol, http_has(source_text, ':') ? SPAN("TCP6") : SPAN("TCP4")) ||
	    !address_parse(source_text, &source) ||
	    !address_parse(http_take_until(&words, ' '), &destination) ||
	    !is_port(http_take_until(&words, ' ')) || !is_port(words))
		return false;
	*client = source;
	return true;
}

static enum http_parse parse_text(struct span input, size_t *length, struct address *client)
{
	size_t start = 0;
	enum http_parse result = http_expect(input, &start, TEXT_SIGNATURE);

	if (result != HTTP_COMPLETE)
		return result;
	input.length = MIN(input.length, TEXT_MAX_BYTES);

	size_t end = http_skip_text(input, start);
	struct span words = http_slice(input, start, end);
	result = http_expect(input, &end, CRLF);
	if (result == HTTP_INCOMPLETE && input.length < TEXT_MAX_BYTES)
		return HTTP_INCOMPLETE;
	if (result != HTTP_COMPLETE || !parse_words(words, client))
		return HTTP_MALFORMED;
	*length = end;
	return HTTP_COMPLETE;
}

/* Other protocols name no client, and whatever follows the addresses is skipped. */
static bool parse_addresses(uint8_t protocol, struct span block, struct address *client)
{
	if (protocol == TCP_OVER_IPV4) {
		if (block.length < IPV4_BLOCK_BYTES)
			return false;
		*client = address_from_ipv4(0);
		memcpy(&client->words[3], block.data, sizeof(client->words[3]));
	} else if (protocol == TCP_OVER_IPV6) {
		if (block.length < IPV6_BLOCK_BYTES)
			return false;
		memcpy(client->bytes, block.data, sizeof(client->bytes));
	}
	return protocol >> 4 <= LAST_FAMILY && (protocol & 15) <= LAST_TRANSPORT;
}

static enum http_parse parse_binary(struct span input, size_t *length, struct address *client)
{
	struct binary_header header;
	size_t offset = 0;

	if (http_expect(input, &offset, BINARY_SIGNATURE) == HTTP_MALFORMED)
		return HTTP_MALFORMED;
	if (input.length < sizeof(header))
		return HTTP_INCOMPLETE;
	memcpy(&header, input.data, sizeof(header));

	size_t end = sizeof(header) + ntohs(header.length);
	if ((header.command != COMMAND_LOCAL && header.command != COMMAND_PROXY) ||
	    end > PROXY_PROTOCOL_MAX_BYTES)
		return HTTP_MALFORMED;
	if (input.length < end)
		return HTTP_INCOMPLETE;
	if (header.command == COMMAND_PROXY &&
	    !parse_addresses(header.protocol, http_slice(input, sizeof(header), end), client))
		return HTTP_MALFORMED;
	*length = end;
	return HTTP_COMPLETE;
}

enum http_parse proxy_protocol_parse(struct span input, size_t *length, struct address *client)
{
	if (input.length == 0)
		return HTTP_INCOMPLETE;
	return input.data[0] == '\r' ? parse_binary(input, length, client)
				     : parse_text(input, length, client);
}

/* Where the families differ, the IPv4 address goes mapped into IPv6, as we hold it. */
size_t proxy_protocol_write(char *out, const struct socket_address *client,
			    const struct socket_address *listener)
{
	bool is_ipv4 = address_is_ipv4(&client->address) && address_is_ipv4(&listener->address);
	size_t skipped = is_ipv4 ? offsetof(struct address, words[3]) : 0;
	uint16_t ports[] = {htons(client->port), htons(listener->port)};
	struct binary_header header = {
		.command = COMMAND_PROXY,
		.protocol = is_ipv4 ? TCP_OVER_IPV4 : TCP_OVER_IPV6,
		.length = htons(is_ipv4 ? IPV4_BLOCK_BYTES : IPV6_BLOCK_BYTES),
	};

	span_put(header.signature, BINARY_SIGNATURE);
	char *end = mempcpy(out, &header, sizeof(header));
	end = mempcpy(end, client->address.bytes + skipped, sizeof(struct address) - skipped);
	end = mempcpy(end, listener->address.bytes + skipped, sizeof(struct address) - skipped);
	return (size_t)((char *)mempcpy(end, ports, sizeof(ports)) - out);
}
