/* A second connection to a master, on which it names each key that changes under some prefixes. */
#pragma once

#include "controlplane/redis/connection.h"

#define TRACKER_MAX_PREFIXES 8

struct tracker {
	/* Either way a change may have gone unreported. */
	void (*switched)(void *context);
	/* An array of names, or anything else for a flush. */
	void (*noticed)(void *context, const redisReply *changed);
	void *context;
	const char *prefixes[TRACKER_MAX_PREFIXES];
	unsigned prefix_count;

	struct connection connection;
	bool is_on;
};

/* The caller has set the fields up to `context`, and sets the prefixes before the leader opens. */
void tracker_start(struct tracker *tracker, const struct connection *leader);
/* Call it when the leader has opened or is lost. It does nothing before the start. */
void tracker_follow_leader(struct tracker *tracker);
