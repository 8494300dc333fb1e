#include "net/arp.h"

#include "net/to_host.h"

#define HARDWARE_ETHERNET 1

enum arp_operation {
	ARP_REQUEST = 1,
	ARP_REPLY = 2,
};

struct ON_WIRE arp_message {
	uint16_t hardware;
	uint16_t protocol;
	uint8_t hardware_length;
	uint8_t protocol_length;
	uint16_t operation;
	uint8_t sender_mac[MAC_BYTES];
	uint32_t sender;
	uint8_t target_mac[MAC_BYTES];
	uint32_t target;
};

static void write_message(struct frame *frame, const struct interface *interface,
			  enum arp_operation operation, uint32_t own, uint32_t other,
			  const uint8_t other_mac[MAC_BYTES])
{
	struct arp_message *arp =
		(void *)packet_write_ethernet(frame, interface, other_mac, ETHER_ARP);

	*arp = (struct arp_message){
		.hardware = htons(HARDWARE_ETHERNET),
		.protocol = htons(ETHER_IPV4),
		.hardware_length = MAC_BYTES,
		.protocol_length = sizeof(own),
		.operation = htons(operation),
		.sender = own,
		.target = other,
	};
	memcpy(arp->sender_mac, interface->traits.mac, MAC_BYTES);
	if (operation == ARP_REPLY)
		memcpy(arp->target_mac, other_mac, MAC_BYTES);
	frame->length = interface->link_bytes + sizeof(*arp);
}

void arp_receive(struct network *network, struct packet *packet)
{
	const struct interface *interface = packet->interface;
	struct arp_message arp = {0};

	if (packet->body_length >= sizeof(arp))
		memcpy(&arp, packet->body, sizeof(arp));
	if (arp.hardware != htons(HARDWARE_ETHERNET) || arp.protocol != htons(ETHER_IPV4) ||
	    arp.hardware_length != MAC_BYTES || arp.protocol_length != sizeof(arp.sender) ||
	    mac_is_group(arp.sender_mac)) {
		count_drop(network->counters, DROP_MALFORMED);
		return;
	}

	struct address sender = address_from_ipv4(arp.sender);
	struct address target = address_from_ipv4(arp.target);
	bool learned = network_learn(network, interface->port, &sender, arp.sender_mac);
	if (learned && network_pass_on(network, packet->frame))
		return;

	if (arp.operation == htons(ARP_REQUEST) &&
	    port_settings_owns(interface->settings, &target)) {
		write_message(packet->frame, interface, ARP_REPLY, arp.target, arp.sender,
			      arp.sender_mac);
		packet->frame->fate = FRAME_REPLY;
	} else if (!to_host_offer(network, packet->frame) && !learned) {
		count_drop(network->counters, DROP_NOT_OURS);
	}
}

void arp_ask(struct network *network, const struct next_hop *hop)
{
	static const uint8_t everyone[MAC_BYTES] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
	struct frame frame;

	if (!network_begin_frame(network, hop->port, &frame))
		return;
	write_message(&frame, &network->interfaces[hop->port], ARP_REQUEST, hop->source.words[3],
		      hop->neighbour.words[3], everyone);
	network_send_frame(network, &frame);
}
