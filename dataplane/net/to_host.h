/* Frames that are not ours. On a port with a tap they may be the host's. */
#pragma once

#include "net/network.h"

/* Gives the host a copy, if the frame is for this port and the port has a tap. */
bool to_host_offer(struct network *network, const struct frame *frame);

/* The same, or counts the frame as dropped. */
void to_host_or_drop(struct network *network, const struct frame *frame);

/* Whether the host has this address too, and with it every TCP port that we do not use. */
static inline bool to_host_shares(const struct packet *packet)
{
	return tap_settings_has(&packet->interface->settings->tap, &packet->flow.local);
}
