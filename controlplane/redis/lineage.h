/*
 * Tells a Redis that has lost its data from one that was emptied on purpose. A set in Redis names
 * the server processes that its data has lived in, and the lists remember the last one that they
 * followed. If that is neither the present server nor in the set, the data did not come from it:
 * the lists then keep their entries, and write them back. That ends once a box has followed the
 * data for ten minutes and marked it as established: a box that comes later is the stale one.
 */
#pragma once

#include "controlplane/redis/mirror.h"

#define SERVER_ID_BYTES 41

enum lineage_phase {
	LINEAGE_ASKING,    /* nothing is read meanwhile */
	LINEAGE_RESTORING, /* and, with nothing to write back, passing through */
	LINEAGE_SETTLED,
	LINEAGE_VISITING, /* a server that is importing the slot */
};

struct lineage {
	char *key;
	struct connection *connection;
	struct mirror *mirrors;
	size_t mirror_count;

	enum lineage_phase phase;
	char server[SERVER_ID_BYTES];
	int64_t settled_ms;
	bool forbidden; /* to write the set, on this connection */
	struct event *retry_timer;
	char problem[REDIS_PROBLEM_BYTES];
};

/* The caller sets the fields up to `mirror_count` before the connection opens. */
void lineage_start(struct lineage *lineage, struct event_base *loop);
/* For a connection that has just opened. Opens the mirrors once the answer is known. */
void lineage_ask(struct lineage *lineage);
/* Call it when a mirror has progressed. */
void lineage_advance(struct lineage *lineage);
/* Call it now and then: a flush takes the set along. */
void lineage_renew(struct lineage *lineage);
void lineage_connection_lost(struct lineage *lineage);
