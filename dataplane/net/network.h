/*
 * One lcore's view of the links: its ports, the time, and the neighbours it must reach.
 *
 * The only neighbours are the next hops that the configuration names, so no traffic can fill the
 * table. Each lcore has its own copy, and ARP and NDP messages visit every lcore in turn.
 */
#pragma once

#include "net/packet.h"

struct neighbour {
	struct next_hop hop;
	uint8_t mac[MAC_BYTES];
	bool is_known;
	uint32_t users; /* gateways, servers and connections; with none, its place is free */
	uint64_t quiet_until_ns; /* no new question before then */
	uint64_t stale_at_ns;
};

/* Servers that a reload removed stay for as long as their connections. */
#define NETWORK_MAX_NEIGHBOURS (2 * POLICY_MAX_SERVERS + SETTINGS_MAX_PORTS * SETTINGS_MAX_GATEWAYS)

struct network {
	uint64_t now_ns;
	struct counters *counters;
	struct frame_output output;
	const struct settings *settings;
	uint8_t lcore;
	struct tap *tap; /* or NULL */
	struct interface interfaces[SETTINGS_MAX_PORTS];
	struct neighbour *gateways[SETTINGS_MAX_PORTS][2]; /* by port, then by is_ipv4 */

	bool has_new_neighbour; /* set here, and cleared by whoever was waiting for one */
	uint64_t refresh_at_ns;
	frame_to_host *to_host; /* or NULL */
	unsigned neighbour_count;
	struct neighbour neighbours[NETWORK_MAX_NEIGHBOURS];
};

/* The caller has set the first five members and `to_host`, and zeroed the rest. */
void network_init(struct network *network, const struct port_traits traits[]);

/* Points `frame` at an empty buffer to fill and then send. False if the port has none. */
bool network_begin_frame(struct network *network, uint8_t port, struct frame *frame);
void network_send_frame(struct network *network, const struct frame *frame);

/* Passes a frame to the next lcore. False when it has visited them all. */
bool network_pass_on(const struct network *network, struct frame *frame);

/*
 * For a service address that boxes share: the frame may have come from a director that only
 * passes traffic inward, so the reply to a distant client goes to the gateway instead.
 */
void network_reply_through_gateway(const struct network *network, struct packet *packet);

/* Finds or makes the hop's entry, and counts one more user. NULL when the table is full. */
struct neighbour *network_add_neighbour(struct network *network, const struct next_hop *hop);

/* Notes where an address is. False if it is not a neighbour. */
bool network_learn(struct network *network, uint8_t port, const struct address *address,
		   const uint8_t mac[MAC_BYTES]);
