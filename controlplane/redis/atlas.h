/*
 * Which master has which key. A single server has all; so has the master that the sentinels name
 * (sentinel.c); a cluster's nodes tell which has each hash slot (cluster.c).
 */
#pragma once

#include "controlplane/redis/connection.h"
#include "controlplane/redis/slots.h"

#define ATLAS_MAX_MASTERS 1024
#define ATLAS_NO_MASTER UINT16_MAX

struct atlas_master {
	struct redis_address address; /* nowhere, once it is not needed: the index is then free */
	int64_t kept_until_ms;        /* even without slots, since it imports one */
};

struct atlas {
	struct redis_setup setup;
	struct event *change_event;
	struct atlas_master masters[ATLAS_MAX_MASTERS];
	uint16_t master_count; /* ever used */
	uint16_t owners[CLUSTER_SLOTS];
	char problem[REDIS_PROBLEM_BYTES]; /* why the sentinels or nodes do not tell */
};

/* `changed` is called from the event loop, first for the start. */
void atlas_start(struct atlas *atlas, struct event_base *loop, const struct redis_config *config,
		 event_callback_fn changed, void *context);

/* An index into `masters`, or ATLAS_NO_MASTER. */
uint16_t atlas_owner(const struct atlas *atlas, struct span key);
/* Takes note of a MOVED or an ASK. Returns the node's index, or ATLAS_NO_MASTER. */
uint16_t atlas_follow(struct atlas *atlas, const struct redirection *redirection);

/* For those who fill it. Both slots are included. */
void atlas_assign(struct atlas *atlas, uint16_t first, uint16_t last,
		  const struct redis_address *master);
void atlas_drop_idle_masters(struct atlas *atlas);

void sentinels_start(struct atlas *atlas);
void cluster_start(struct atlas *atlas);
