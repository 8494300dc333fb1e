/* IP addresses, prefixes and address-port pairs of either family, as plain values. */
#pragma once

#include <arpa/inet.h>

#include "common/span.h"

/* Network byte order. IPv4 is held as ::ffff:a.b.c.d, so one comparison serves both families. */
struct address {
	union {
		uint8_t bytes[16];
		uint32_t words[4];
		uint64_t halves[2];
	};
};

/* `length` counts bits of the 128: an IPv4 /24 has length 120. */
struct prefix {
	struct address address;
	uint8_t length;
};

struct socket_address {
	struct address address;
	uint16_t port; /* host byte order */
};

#define PREFIX_IPV4_BASE 96
#define PREFIX_HOST_LENGTH 128

/* Room for any of the three as text, with its NUL. */
#define ADDRESS_TEXT_BYTES (INET6_ADDRSTRLEN + sizeof("[]:65535"))

static inline struct address address_from_ipv4(uint32_t network_order)
{
	/* By halves, as it will be read: a load that spans two fresh stores would stall. */
	return (struct address){.halves = {0, (uint64_t)network_order << 32 | htonl(0xffff)}};
}

static inline bool address_is_ipv4(const struct address *address)
{
	return LIKELY((address->halves[0] | (address->words[2] ^ htonl(0xffff))) == 0);
}

static inline bool address_equal(const struct address *a, const struct address *b)
{
	return a->halves[1] == b->halves[1] && a->halves[0] == b->halves[0];
}

static inline bool socket_address_equal(const struct socket_address *a,
					const struct socket_address *b)
{
	return a->port == b->port && address_equal(&a->address, &b->address);
}

/* What limits count by: an IPv4 address, or the /64 that one IPv6 customer holds. */
static inline struct address address_customer(const struct address *address)
{
	struct address customer = *address;

	if (!address_is_ipv4(address))
		customer.halves[1] = 0;
	return customer;
}

struct address address_masked(const struct address *address, unsigned prefix_length);

/* An IPv6 prefix never contains an IPv4 address, not even ::/0. Host bits are ignored. */
bool prefix_contains(const struct prefix *prefix, const struct address *address);

/* "198.18.0.1" or "2001:db8::1". */
bool address_parse(struct span text, struct address *address);
/* An address with an optional "/length". Host bits are kept: see address_masked. */
bool prefix_parse(struct span text, struct prefix *prefix);
/* "198.18.0.1:80" or "[2001:db8::1]:80". Port 0 is refused. */
bool socket_address_parse(struct span text, struct socket_address *result);

/* Each returns `text`. A prefix of one address is written without its length. */
char *address_format(const struct address *address, char text[ADDRESS_TEXT_BYTES]);
char *prefix_format(const struct prefix *prefix, char text[ADDRESS_TEXT_BYTES]);
char *socket_address_format(const struct socket_address *value, char text[ADDRESS_TEXT_BYTES]);
