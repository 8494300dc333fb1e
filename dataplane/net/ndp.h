/* Neighbour discovery (RFC 4861): answers for the port's own addresses, and finds IPv6 neighbours.
 */
#pragma once

#include "net/network.h"

/* For a message that icmp_classify called ICMP_KIND_NEIGHBOUR. */
void ndp_receive(struct network *network, struct packet *packet);
void ndp_ask(struct network *network, const struct next_hop *hop);
void ndp_announce(struct network *network, uint8_t port, const struct address *own);
