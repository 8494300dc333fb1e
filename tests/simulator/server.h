/* The shop's servers: they enter what reaches them in the ledger, and answer as each order says. */
#pragma once

#include "simulator/world.h"

/* The connection that a segment from the box is for; a SYN opens one. NULL if there is none. */
struct host *server_host_for(const struct packet *packet);
