/* Tells a link where our addresses are: gratuitous ARP, and unsolicited advertisements. */
#pragma once

#include "engine/engine.h"

/* `addresses` has a bit for each of the port's. */
void engine_announce(struct engine *engine, uint8_t port, uint16_t addresses, uint64_t now_ns);
