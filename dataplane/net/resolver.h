/* Decides when to ask where a neighbour is. A known MAC stays in use until a new one is heard. */
#pragma once

#include "net/network.h"

/* Asks now, unless it just did: for a neighbour that is unknown or has stopped answering. */
void resolver_ask(struct network *network, struct neighbour *neighbour);

/* Asks after every neighbour that is unknown or stale. Due at `network->refresh_at_ns`. */
void resolver_refresh(struct network *network);
