#include "common/address.h"

#include <endian.h>
#include <stdio.h>

static uint64_t leading_ones(unsigned count)
{
	return count == 0 ? 0 : htobe64(UINT64_MAX << (64 - MIN(count, 64)));
}

struct address address_masked(const struct address *address, unsigned prefix_length)
{
	return (struct address){
		.halves = {address->halves[0] & leading_ones(prefix_length),
			   address->halves[1] & leading_ones(MAX(prefix_length, 64) - 64)}};
}

bool prefix_contains(const struct prefix *prefix, const struct address *address)
{
	struct address network = address_masked(&prefix->address, prefix->length);
	struct address candidate = address_masked(address, prefix->length);

	return address_equal(&network, &candidate) &&
	       address_is_ipv4(&network) == address_is_ipv4(address);
}

static bool has_colon(struct span text)
{
	return memchr(text.data, ':', text.length) != NULL;
}

static bool parse_number(struct span text, unsigned most, unsigned *number)
{
	*number = 0;
	for (size_t i = 0; i < text.length; i++) {
		if (text.data[i] < '0' || text.data[i] > '9')
			return false;
		*number = *number * 10 + (unsigned)(text.data[i] - '0');
		if (*number > most)
			return false;
	}
	return text.length > 0;
}

bool address_parse(struct span text, struct address *address)
{
	char string[INET6_ADDRSTRLEN];

	if (text.length == 0 || text.length >= sizeof(string) || memchr(text.data, 0, text.length))
		return false;
	*span_put(string, text) = '\0';
	if (has_colon(text))
		return inet_pton(AF_INET6, string, address->bytes) == 1;
	*address = address_from_ipv4(0);
	return inet_pton(AF_INET, string, &address->words[3]) == 1;
}

bool prefix_parse(struct span text, struct prefix *prefix)
{
	const char *slash = memchr(text.data, '/', text.length);
	struct span address = {text.data, slash ? (size_t)(slash - text.data) : text.length};
	unsigned base = has_colon(address) ? 0 : PREFIX_IPV4_BASE;
	unsigned length = PREFIX_HOST_LENGTH - base;

	memset(prefix, 0, sizeof(*prefix));
	if (slash && !parse_number(span_after(text, address.length + 1), length, &length))
		return false;
	prefix->length = (uint8_t)(base + length);
	return address_parse(address, &prefix->address);
}

bool socket_address_parse(struct span text, struct socket_address *result)
{
	const char *colon = memrchr(text.data, ':', text.length);
	unsigned port;

	if (!colon)
		return false;
	struct span host = {text.data, (size_t)(colon - text.data)};
	if (!parse_number(span_after(text, host.length + 1), UINT16_MAX, &port) || port == 0)
		return false;

	bool bracketed = host.length >= 2 && host.data[0] == '[' && colon[-1] == ']';
	if (bracketed)
		host = (struct span){host.data + 1, host.length - 2};
	memset(result, 0, sizeof(*result));
	result->port = (uint16_t)port;
	return bracketed == has_colon(host) && address_parse(host, &result->address);
}

char *address_format(const struct address *address, char text[ADDRESS_TEXT_BYTES])
{
	if (address_is_ipv4(address))
		inet_ntop(AF_INET, &address->words[3], text, ADDRESS_TEXT_BYTES);
	else
		inet_ntop(AF_INET6, address->bytes, text, ADDRESS_TEXT_BYTES);
	return text;
}

char *prefix_format(const struct prefix *prefix, char text[ADDRESS_TEXT_BYTES])
{
	size_t used = strlen(address_format(&prefix->address, text));
	int base = address_is_ipv4(&prefix->address) ? PREFIX_IPV4_BASE : 0;

	if (prefix->length != PREFIX_HOST_LENGTH)
		snprintf(text + used, ADDRESS_TEXT_BYTES - used, "/%d", prefix->length - base);
	return text;
}

char *socket_address_format(const struct socket_address *value, char text[ADDRESS_TEXT_BYTES])
{
	char host[ADDRESS_TEXT_BYTES];

	snprintf(text, ADDRESS_TEXT_BYTES,
		 address_is_ipv4(&value->address) ? "%.45s:%u" : "[%.45s]:%u",
		 address_format(&value->address, host), value->port);
	return text;
}
