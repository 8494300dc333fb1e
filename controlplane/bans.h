/* Fetches the bans that the judge decides, and makes each a change like `block --for`. */
#pragma once

#include "controlplane/metrics/exposition.h"
#include "controlplane/system.h"

struct controlplane;

/* Counts start with the control plane. */
struct ban_fetcher {
	struct event *timer;
	uint64_t addresses, users;
	uint64_t dropped; /* for lack of room on their list, or among the writes to Redis */
};

void bans_start(struct controlplane *plane);
/* `dropped_in_dataplane` is from its state. */
void bans_expose(struct exposition *exposition, const struct ban_fetcher *bans,
		 uint64_t dropped_in_dataplane);
