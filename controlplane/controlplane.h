/*
 * The control plane process: one event loop that owns the lists and joins Redis, the CLI and the
 * dataplane. It runs until SIGTERM, and frees nothing at its end.
 */
#pragma once

#include "controlplane/bans.h"
#include "controlplane/feeder.h"
#include "controlplane/fleet/fleet.h"
#include "controlplane/fleet/leaving.h"
#include "controlplane/pools/orders.h"
#include "controlplane/redis/sync.h"
#include "controlplane/reload/reloader.h"
#include "controlplane/state/state.h"

/* What the supervisor holds, and each control plane inherits. */
struct inheritance {
	const struct config *config;
	const char *dataplane_path;
	int cli_listener;
	const struct reload_channel *reload_channel;
	int metrics_listener; /* or -1 */
	int state_directory;
	bool has_served; /* under an earlier control plane */
	void (*serving)(void);
};

struct controlplane {
	const struct config *config;
	struct event_base *loop;
	struct list lists[LIST_COUNT];
	struct feeder feeder;
	struct ban_fetcher bans;
	struct samples *samples;
	struct reloader *reloader;
	struct redis_sync *redis; /* or NULL */
	struct saved_state state;
	struct orders orders;
	struct leaving leaving;
	struct fleet *fleet;
	bool is_successor;
	int64_t started_ms;
};

_Noreturn void controlplane_run(const struct inheritance *inheritance);

/* Whether all that Redis holds has been sent on to the dataplane. */
bool controlplane_is_in_sync(const struct controlplane *plane);

/* Applies a change to the lists, and sends it on to the dataplane and to Redis. */
void controlplane_change(struct controlplane *plane, const struct change *change);
