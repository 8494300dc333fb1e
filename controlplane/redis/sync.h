/*
 * Keeps the lists equal to their Redis keys, and writes this box's changes back, under any topology
 * (atlas.h). Rushgate's own keys are mirrored (station.h), and the shop's are read (family.h).
 */
#pragma once

#include <jansson.h>

#include "controlplane/config/config.h"
#include "controlplane/lists/change.h"
#include "controlplane/redis/masters.h"

struct redis_sync;

/* `progressed` is called after each whole scan and each confirmed write. */
struct redis_sync *redis_sync_create(struct event_base *loop, const struct config *config,
				     struct list lists[LIST_COUNT],
				     void (*progressed)(void *context), void *context);

/* Call it once the saved state is on the lists, before the loop runs. */
void redis_sync_adopt_saved(struct redis_sync *sync);

enum redis_readiness {
	REDIS_PREPARED,
	REDIS_PREPARING, /* ask again */
	REDIS_STALLED,
};

/* Starts to follow the keys that a policy to come needs, and the one in force does not. */
enum redis_readiness redis_sync_prepare(struct redis_sync *sync, const struct policy *policy);

/*
 * Runs a command on the master that has `key`, and never twice. A script's other keys must be in
 * that key's hash slot. False, with no call of the handler, while that master is not connected.
 */
bool redis_sync_ask(struct redis_sync *sync, struct span key, const struct span *words,
		    size_t count, redis_reply_handler *handler, void *context);

/* For a change that the lists already have. It is written at once, or when Redis is back. */
void redis_sync_write(struct redis_sync *sync, const struct change *change);
/* How many more may wait. */
size_t redis_sync_room(const struct redis_sync *sync);
size_t redis_sync_pending_writes(const struct redis_sync *sync);

/* The list's unconfirmed changes, each for one origin, and oldest first within an origin. */
typedef void pending_visitor(void *context, const struct change *change, enum origin origin);
void redis_sync_visit_pending(const struct redis_sync *sync, enum list_id list,
			      pending_visitor *visit, void *context);

/* Whether each key of the list has been read whole, at any time. */
bool redis_sync_has_loaded(const struct redis_sync *sync, enum list_id list);
/* Whether a first read is unfinished and has not stalled. */
bool redis_sync_is_loading(const struct redis_sync *sync);
bool redis_sync_is_connected(const struct redis_sync *sync);
bool redis_sync_is_tracking(const struct redis_sync *sync);
/* Every key was read on this connection, none gives errors, and every change is written. */
bool redis_sync_is_current(const struct redis_sync *sync);
/* Since Redis last answered with every key read, or else since the start. */
int64_t redis_sync_age_ms(const struct redis_sync *sync);
const char *redis_sync_topology(const struct redis_sync *sync);
json_t *redis_sync_describe_masters(const struct redis_sync *sync);
void redis_sync_add_warnings(const struct redis_sync *sync, json_t *warnings);
