#include "net/network.h"

#include "observe/tap.h"

#define NEIGHBOUR_FRESH_NS (30 * NS_PER_S)

void network_init(struct network *network, const struct port_traits traits[])
{
	for (uint8_t port = 0; port < network->settings->port_count; port++) {
		const struct port_settings *settings = &network->settings->ports[port];

		interface_init(&network->interfaces[port], settings, &traits[port], port);
		for (int ipv4 = 0; ipv4 < 2; ipv4++) {
			struct next_hop hop = {.port = port};

			if (port_settings_default_route(settings, ipv4, &hop))
				network->gateways[port][ipv4] =
					network_add_neighbour(network, &hop);
		}
	}
}

bool network_begin_frame(struct network *network, uint8_t port, struct frame *frame)
{
	*frame = (struct frame){
		.data = network->output.take_buffer(network->output.context, port),
		.port = port,
	};
	return frame->data != NULL;
}

void network_send_frame(struct network *network, const struct frame *frame)
{
	if (tap_is_open(network->tap))
		tap_sent(network->tap, frame, network->now_ns);
	network->output.send(network->output.context, frame);
}

bool network_pass_on(const struct network *network, struct frame *frame)
{
	if (frame->visits + 1 >= network->settings->lcore_count)
		return false;
	frame->visits++;
	frame->fate = FRAME_HAND_OVER;
	frame->lcore = (uint8_t)((network->lcore + 1) % network->settings->lcore_count);
	return true;
}

void network_reply_through_gateway(const struct network *network, struct packet *packet)
{
	const struct port_settings *port = packet->interface->settings;
	const struct neighbour *gateway =
		network->gateways[packet->interface->port][packet->is_ipv4];

	if (!gateway || !gateway->is_known)
		return;
	for (unsigned i = 0; i < port->address_count; i++)
		if (prefix_contains(&port->addresses[i], &packet->flow.remote))
			return;
	memcpy(packet->reply_mac, gateway->mac, MAC_BYTES);
}

static struct neighbour *find_neighbour(struct network *network, uint8_t port,
					const struct address *address)
{
	for (unsigned i = 0; i < network->neighbour_count; i++) {
		struct neighbour *neighbour = &network->neighbours[i];

		if (neighbour->hop.port == port &&
		    address_equal(&neighbour->hop.neighbour, address))
			return neighbour;
	}
	return NULL;
}

static struct neighbour *free_place(struct network *network)
{
	for (unsigned i = 0; i < network->neighbour_count; i++)
		if (network->neighbours[i].users == 0)
			return &network->neighbours[i];
	if (network->neighbour_count == NETWORK_MAX_NEIGHBOURS)
		return NULL;
	return &network->neighbours[network->neighbour_count++];
}

struct neighbour *network_add_neighbour(struct network *network, const struct next_hop *hop)
{
	struct neighbour *neighbour = find_neighbour(network, hop->port, &hop->neighbour);

	if (!neighbour)
		neighbour = free_place(network);
	if (!neighbour)
		return NULL;
	if (neighbour->users == 0) {
		*neighbour = (struct neighbour){.hop = *hop};
		network->refresh_at_ns = 0;
	}
	neighbour->users++;
	return neighbour;
}

bool network_learn(struct network *network, uint8_t port, const struct address *address,
		   const uint8_t mac[MAC_BYTES])
{
	struct neighbour *neighbour = find_neighbour(network, port, address);

	if (!neighbour || mac_is_group(mac))
		return false;
	network->has_new_neighbour |= !neighbour->is_known;
	neighbour->is_known = true;
	neighbour->stale_at_ns = network->now_ns + NEIGHBOUR_FRESH_NS;
	memcpy(neighbour->mac, mac, MAC_BYTES);
	return true;
}
