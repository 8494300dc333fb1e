/* ARP (RFC 826): answers for the port's own addresses, and finds IPv4 neighbours. */
#pragma once

#include "net/network.h"

void arp_receive(struct network *network, struct packet *packet);
void arp_ask(struct network *network, const struct next_hop *hop);
