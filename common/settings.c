#include "common/settings.h"

/* Prefers an address in the neighbour's own subnet, which the neighbour can answer directly. */
static const struct address *source_for(const struct port_settings *port,
					const struct address *neighbour)
{
	const struct address *first = NULL;

	for (unsigned i = 0; i < port->address_count; i++) {
		const struct prefix *own = &port->addresses[i];

		if (prefix_contains(own, neighbour))
			return &own->address;
		if (!first && address_is_ipv4(&own->address) == address_is_ipv4(neighbour))
			first = &own->address;
	}
	return first;
}

static bool route_on_link(const struct settings *settings, const struct address *destination,
			  struct next_hop *hop)
{
	int longest = -1;

	for (uint8_t p = 0; p < settings->port_count; p++) {
		const struct port_settings *port = &settings->ports[p];

		for (unsigned i = 0; i < port->address_count; i++) {
			const struct prefix *own = &port->addresses[i];

			if (own->length > longest && prefix_contains(own, destination)) {
				longest = own->length;
				*hop = (struct next_hop){p, own->address, *destination};
			}
		}
	}
	return longest >= 0;
}

bool port_settings_default_route(const struct port_settings *port, bool ipv4, struct next_hop *hop)
{
	for (unsigned i = 0; i < port->gateway_count; i++) {
		const struct address *source = source_for(port, &port->gateways[i]);

		if (source && address_is_ipv4(source) == ipv4) {
			hop->source = *source;
			hop->neighbour = port->gateways[i];
			return true;
		}
	}
	return false;
}

bool settings_route(const struct settings *settings, const struct address *destination,
		    struct next_hop *hop)
{
	if (route_on_link(settings, destination, hop))
		return true;
	for (hop->port = 0; hop->port < settings->port_count; hop->port++)
		if (port_settings_default_route(&settings->ports[hop->port],
						address_is_ipv4(destination), hop))
			return true;
	return false;
}

bool port_settings_owns(const struct port_settings *port, const struct address *address)
{
	for (unsigned i = 0; i < port->address_count; i++)
		if (address_equal(&port->addresses[i].address, address))
			return true;
	return false;
}
