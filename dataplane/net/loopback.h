/* No wire carries a loopback address, but a capture that was taken on `lo` is full of them. */
#pragma once

#include "net/packet.h"

static inline bool loopback_is_welcome(const struct packet *packet)
{
	const struct address *source = &packet->flow.remote;

	return packet->interface->traits.carries_loopback &&
	       (packet->is_ipv4 ? source->bytes[12] == IN_LOOPBACKNET
				: IN6_IS_ADDR_LOOPBACK((const struct in6_addr *)source->bytes));
}
