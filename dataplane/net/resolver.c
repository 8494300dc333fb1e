#include "net/resolver.h"

#include "net/arp.h"
#include "net/ndp.h"

#define QUESTION_GAP_NS (100 * NS_PER_MS)
#define REFRESH_GAP_NS NS_PER_S

void resolver_ask(struct network *network, struct neighbour *neighbour)
{
	if (network->now_ns < neighbour->quiet_until_ns)
		return;
	neighbour->quiet_until_ns = network->now_ns + QUESTION_GAP_NS;
	if (address_is_ipv4(&neighbour->hop.neighbour))
		arp_ask(network, &neighbour->hop);
	else
		ndp_ask(network, &neighbour->hop);
}

void resolver_refresh(struct network *network)
{
	/* Answers visit every lcore, so one asks for all. */
	if (network->lcore != 0) {
		network->refresh_at_ns = NEVER_NS;
		return;
	}
	for (unsigned i = 0; i < network->neighbour_count; i++)
		if (network->neighbours[i].users > 0 &&
		    network->now_ns >= network->neighbours[i].stale_at_ns)
			resolver_ask(network, &network->neighbours[i]);
	network->refresh_at_ns = network->now_ns + REFRESH_GAP_NS;
}
