/*
 * Keeps the lists equal to their Redis keys, and writes the CLI's changes back. One connection
 * scans and writes. Another hears from Redis which key has changed; without it, the keys are
 * polled.
 */
#pragma once

#include <jansson.h>

#include "controlplane/config/config.h"
#include "controlplane/lists/change.h"
#include "controlplane/system.h"

struct redis_sync;

/* `progressed` is called after each whole scan and each confirmed write. */
struct redis_sync *redis_sync_create(struct event_base *loop, const struct redis_config *config,
				     struct list lists[LIST_COUNT],
				     void (*progressed)(void *context), void *context);

/* For a change that the lists already have. It is written at once, or when Redis is back. */
void redis_sync_write(struct redis_sync *sync, const struct change *change);
bool redis_sync_has_room(const struct redis_sync *sync);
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
void redis_sync_add_warnings(const struct redis_sync *sync, json_t *warnings);
