#include "engine/announce.h"

#include "engine/internal.h"
#include "net/arp.h"
#include "net/ndp.h"

_Static_assert(SETTINGS_MAX_PORT_ADDRESSES <= 16, "each address has a bit");

void engine_announce(struct engine *engine, uint8_t port, uint16_t addresses, uint64_t now_ns)
{
	struct network *network = &engine->network;
	const struct port_settings *settings = &network->settings->ports[port];

	network->now_ns = now_ns;
	for (unsigned i = 0; i < settings->address_count; i++) {
		const struct address *own = &settings->addresses[i].address;

		if (!(addresses >> i & 1))
			continue;
		/* RFC 5227 section 2.3: a request for one's own address. */
		if (address_is_ipv4(own))
			arp_ask(network, &(struct next_hop){port, *own, *own});
		else
			ndp_announce(network, port, own);
	}
}
