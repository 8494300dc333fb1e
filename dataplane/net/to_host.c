#include "net/to_host.h"

#define ARP_SENDER_OFFSET 14

static enum sender_kind classify_address(const struct port_settings *port, struct address sender)
{
	for (unsigned i = 0; i < port->gateway_count; i++)
		if (address_equal(&port->gateways[i], &sender))
			return SENDER_GATEWAY;
	for (unsigned i = 0; i < port->address_count; i++)
		if (prefix_contains(&port->addresses[i], &sender))
			return SENDER_NEIGHBOUR;
	for (unsigned i = 0; i < port->tap.address_count; i++)
		if (prefix_contains(&port->tap.addresses[i], &sender))
			return SENDER_NEIGHBOUR;
	return IN6_IS_ADDR_LINKLOCAL((const struct in6_addr *)&sender) ? SENDER_NEIGHBOUR
								       : SENDER_DISTANT;
}

/* What is not IP has crossed no router. */
static enum sender_kind classify(const struct port_settings *port, uint16_t type,
				 const uint8_t *body, size_t length)
{
	struct address sender;

	if (type == ETHER_IPV4 && length >= sizeof(struct ipv4_header)) {
		sender = address_from_ipv4(((const struct ipv4_header *)body)->source);
	} else if (type == ETHER_IPV6 && length >= sizeof(struct ipv6_header)) {
		memcpy(sender.bytes, ((const struct ipv6_header *)body)->source, sizeof(sender));
	} else if (type == ETHER_ARP && length >= ARP_SENDER_OFFSET + sizeof(uint32_t)) {
		sender = address_from_ipv4(load32(body + ARP_SENDER_OFFSET));
	} else {
		return SENDER_NEIGHBOUR;
	}
	return classify_address(port, sender);
}

/* The frame has passed packet_parse's test of its length. */
OUT_OF_LINE bool to_host_offer(struct network *network, const struct frame *frame)
{
	const struct interface *interface = &network->interfaces[frame->port];
	const struct ethernet_header *ethernet = (const void *)frame->data;
	const struct vlan_tag *tag = (const void *)(ethernet + 1);
	bool is_tagged = ethernet->type == htons(ETHER_VLAN);
	size_t link_bytes = sizeof(*ethernet) + (is_tagged ? sizeof(*tag) : 0);

	if (!network->to_host || !interface->settings->tap.name[0] ||
	    (is_tagged ? ntohs(tag->priority_and_id) & VLAN_ID_MASK : 0) != interface->vlan ||
	    (!mac_is_group(ethernet->destination) &&
	     memcmp(ethernet->destination, interface->traits.mac, MAC_BYTES) != 0))
		return false;
	network->to_host(network->output.context, frame,
			 classify(interface->settings,
				  ntohs(is_tagged ? tag->type : ethernet->type),
				  frame->data + link_bytes, frame->length - link_bytes),
			 network->now_ns);
	return true;
}

void to_host_or_drop(struct network *network, const struct frame *frame)
{
	if (!to_host_offer(network, frame))
		count_drop(network->counters, DROP_NOT_OURS);
}
