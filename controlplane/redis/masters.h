/* A connection to each master in the atlas, for commands about any key. */
#pragma once

#include "controlplane/redis/atlas.h"
#include "controlplane/redis/tracker.h"

/* `reply` is NULL if no master answered. The command may have run all the same. */
typedef void redis_reply_handler(void *context, const redisReply *reply);

struct master {
	struct masters *all;
	struct connection worker;
	struct tracker tracker;
	bool is_ready;
	uint32_t visit; /* new with each connection to any master: a cursor is good for one */
	uint32_t id;    /* of the Redis process, and never 0 */
	bool inherited; /* its data came from a disk or a former master; else it began empty */
	int64_t role_checked_ms;
	char logged_cause[REDIS_PROBLEM_BYTES]; /* of the outage under way */
	int64_t logged_ms;
};

struct masters {
	struct atlas *atlas;
	/* A master has become ready or is lost, or its tracking has started or stopped. */
	void (*changed)(void *context, bool is_new_connection);
	void (*noticed)(void *context, const redisReply *changed); /* see tracker.h */
	void *context;

	const char *prefixes[TRACKER_MAX_PREFIXES];
	unsigned prefix_count;
	struct master *each[ATLAS_MAX_MASTERS]; /* as in the atlas */
	uint16_t count;
	uint32_t visits;
	const struct master *answering; /* while a handler has a reply or a notice */
};

/* The caller has set the fields up to `context`. Call it when the atlas has changed. */
void masters_aim(struct masters *masters);
/* Starts tracking them, once. The texts must last. */
void masters_track(struct masters *masters, const char *const *prefixes, unsigned count);

/*
 * Runs a command on the master that has `key`, following a cluster's redirections and never
 * repeating it otherwise. False, with no call of the handler, if that master is not connected.
 */
bool masters_ask(struct masters *masters, struct span key, const struct span *words, size_t count,
		 redis_reply_handler *handler, void *context);
bool master_ask(struct master *master, const struct span *words, size_t count,
		redis_reply_handler *handler, void *context);

static inline bool master_is_in_use(const struct master *master)
{
	return master->worker.target.host[0];
}

/* Both are false while no master is known. */
bool masters_are_ready(const struct masters *masters);
bool masters_are_tracked(const struct masters *masters);
