/*
 * The control plane process: one event loop that owns the lists and joins Redis, the CLI and the
 * dataplane. It runs until it is killed, and frees nothing at its end.
 */
#pragma once

#include "controlplane/feeder.h"
#include "controlplane/redis/sync.h"
#include "controlplane/reload/reloader.h"

/* What the supervisor holds, and each control plane inherits. */
struct inheritance {
	const struct config *config;
	const char *dataplane_path;
	int cli_listener;
	const struct reload_channel *reload_channel;
	int metrics_listener; /* or -1 */
	/* A file in memory, with the CLI's changes that Redis does not have. */
	int journal;
	void (*serving)(void);
};

struct controlplane {
	const struct config *config;
	struct event_base *loop;
	struct list lists[LIST_COUNT];
	struct feeder feeder;
	struct reloader *reloader;
	struct redis_sync *redis; /* or NULL */
	int journal;
	bool journal_has_changes;
};

_Noreturn void controlplane_run(const struct inheritance *inheritance);

/* Applies a change to the lists, and sends it on to the dataplane and to Redis. */
void controlplane_change(struct controlplane *plane, const struct change *change);
