#include "net/ndp.h"

#include "net/icmp.h"
#include "net/to_host.h"

#define ADVERTISEMENT_SOLICITED 0x40000000
#define ADVERTISEMENT_OVERRIDE 0x20000000
#define OPTION_UNIT_BYTES 8

enum option_type {
	OPTION_SOURCE_MAC = 1,
	OPTION_TARGET_MAC = 2,
};

struct ON_WIRE ndp_message {
	struct icmp_header icmp;
	uint8_t target[16];
};

struct ON_WIRE mac_option {
	uint8_t type;
	uint8_t units;
	uint8_t mac[MAC_BYTES];
};

static const struct address all_nodes = {.bytes = {0xff, 0x02, [15] = 1}};

/* Section 7.1. Sets `mac` to the option of the wanted type, or to NULL without one. */
static bool validate(const struct packet *packet, enum option_type wanted, const uint8_t **mac)
{
	const struct ndp_message *message = (const void *)packet->body;

	*mac = NULL;
	if (packet->body_length < sizeof(*message) ||
	    packet->body_length % OPTION_UNIT_BYTES != 0 || packet->hop_limit != 255 ||
	    message->icmp.code != 0 || packet->flow.remote.bytes[0] == 0xff)
		return false;
	for (size_t at = sizeof(*message); at < packet->body_length;) {
		const struct mac_option *option = (const void *)(packet->body + at);

		at += (size_t)option->units * OPTION_UNIT_BYTES;
		if (option->units == 0 || at > packet->body_length)
			return false;
		if (option->type == wanted)
			*mac = option->mac;
	}
	return true;
}

/* A multicast destination overrides `mac` with its own (RFC 2464 section 7). */
static void write_message(struct frame *frame, const struct interface *interface,
			  const uint8_t *mac, const struct flow *flow, struct icmp_header icmp,
			  const struct address *target)
{
	struct ndp_message *message = (void *)packet_body_in(frame, interface, false);
	struct mac_option *option = (void *)(message + 1);
	uint8_t group[MAC_BYTES] = {0x33, 0x33};

	message->icmp = icmp;
	memcpy(message->target, target->bytes, sizeof(message->target));
	option->type =
		icmp.type == ICMPV6_NEIGHBOUR_SOLICITATION ? OPTION_SOURCE_MAC : OPTION_TARGET_MAC;
	option->units = 1;
	memcpy(option->mac, interface->traits.mac, MAC_BYTES);

	memcpy(group + 2, &flow->remote.words[3], sizeof(flow->remote.words[3]));
	icmp_write(frame, interface, flow->remote.bytes[0] == 0xff ? group : mac, flow,
		   sizeof(*message) + sizeof(*option));
}

/* Section 7.2.4. A host that is checking for a duplicate has no address to be answered at. */
static void advertise(const struct packet *packet, const struct address *target)
{
	bool has_source = !address_equal(&packet->flow.remote, &(struct address){0});
	struct flow flow = {.local = *target,
			    .remote = has_source ? packet->flow.remote : all_nodes};
	struct icmp_header icmp = {
		.type = ICMPV6_NEIGHBOUR_ADVERTISEMENT,
		.detail =
			htonl(ADVERTISEMENT_OVERRIDE | (has_source ? ADVERTISEMENT_SOLICITED : 0)),
	};

	write_message(packet->frame, packet->interface, packet->reply_mac, &flow, icmp, target);
	packet->frame->fate = FRAME_REPLY;
}

void ndp_receive(struct network *network, struct packet *packet)
{
	const struct ndp_message *message = (const void *)packet->body;
	bool asks = message->icmp.type == ICMPV6_NEIGHBOUR_SOLICITATION;
	struct address target = {0};
	const uint8_t *mac;

	if (!validate(packet, asks ? OPTION_SOURCE_MAC : OPTION_TARGET_MAC, &mac)) {
		count_drop(network->counters, DROP_MALFORMED);
		return;
	}
	memcpy(target.bytes, message->target, sizeof(target.bytes));
	if (address_is_ipv4(&target)) {
		count_drop(network->counters, DROP_MALFORMED);
		return;
	}

	bool learned = mac && network_learn(network, packet->interface->port,
					    asks ? &packet->flow.remote : &target, mac);
	if (learned && network_pass_on(network, packet->frame))
		return;

	if (asks && port_settings_owns(packet->interface->settings, &target))
		advertise(packet, &target);
	else if (!to_host_offer(network, packet->frame) && !learned)
		count_drop(network->counters, DROP_NOT_OURS);
}

void ndp_ask(struct network *network, const struct next_hop *hop)
{
	/* The solicited-node group: ff02::1:ff00:0/104 and the address's last three bytes. */
	struct flow flow = {.local = hop->source, .remote.bytes = {0xff, 0x02, [11] = 1, 0xff}};
	struct frame frame;

	if (!network_begin_frame(network, hop->port, &frame))
		return;
	memcpy(&flow.remote.bytes[13], &hop->neighbour.bytes[13], 3);
	write_message(&frame, &network->interfaces[hop->port], NULL, &flow,
		      (struct icmp_header){.type = ICMPV6_NEIGHBOUR_SOLICITATION}, &hop->neighbour);
	network_send_frame(network, &frame);
}

/* Section 7.2.6. */
void ndp_announce(struct network *network, uint8_t port, const struct address *own)
{
	struct icmp_header icmp = {.type = ICMPV6_NEIGHBOUR_ADVERTISEMENT,
				   .detail = htonl(ADVERTISEMENT_OVERRIDE)};
	struct frame frame;

	if (!network_begin_frame(network, port, &frame))
		return;
	write_message(&frame, &network->interfaces[port], NULL,
		      &(struct flow){.local = *own, .remote = all_nodes}, icmp, own);
	network_send_frame(network, &frame);
}
