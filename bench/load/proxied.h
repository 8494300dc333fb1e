/*
 * Plays both sides of a proxy on memif: clients that keep their connections, and the backend. Each
 * request bears a number, by which the backend and then the client know every byte that is due.
 * Exits with a description at the first that is wrong or missing.
 */
#pragma once

#include "memif.h"
#include "play.h"

enum errand {
	ERRAND_BROWSE,       /* for items on sale, on a route whose limits let all pass */
	ERRAND_LIMITED_ITEM, /* to spend its tokens */
	ERRAND_LINGER,       /* each client browses once, and leaves its connection open */
};

/* Its connections, by the proxy's port. They outlast a play, as the proxy's pool does. */
struct backend {
	struct segment_end ends[UINT16_MAX + 1];
};

/* The order's conversations are requests. */
struct score proxied_play(struct memif *link, struct crowd *crowd, struct backend *backend,
			  enum errand errand, const struct order *order);
