/*
 * Mirrors whose keys are always on one master, with their connections to it: one that scans and
 * writes, and a tracker, without which the keys are polled. In a cluster each mirror has a station
 * of its own, which goes wherever its key does.
 */
#pragma once

#include "controlplane/redis/atlas.h"
#include "controlplane/redis/lineage.h"
#include "controlplane/redis/tracker.h"

struct station {
	struct atlas *atlas;
	struct connection worker;
	struct tracker tracker;
	struct lineage lineage; /* with the mirrors */
	struct event *poll_timer;
	struct redis_address owner;    /* of the mirrors' slot */
	struct redis_address importer; /* of the same, if the owner has sent us there */
};

void station_start(struct station *station, struct atlas *atlas);
/* Takes over `lineage_key`, and has the mirrors use this station in place of any others. */
void station_serve(struct station *station, struct mirror *mirrors, size_t count,
		   char *lineage_key);
/* Call it when the atlas has changed. */
void station_aim(struct station *station);
