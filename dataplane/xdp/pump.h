/* An lcore of the XDP driver: it moves frames between its queues, its mailboxes and its engine. */
#pragma once

#include "port/lcore.h"
#include "xdp/attachment.h"

struct pump;

/* What the pumps of a box share. All are created before any runs. */
struct pump_station {
	struct attachment ports[SETTINGS_MAX_PORTS];
	struct gate gate;
	struct pump *pumps[SETTINGS_MAX_LCORES];
};

/* Enters itself in the station, and its output in `engine`. NULL when memory is short. */
struct lcore *pump_create(struct pump_station *station, struct engine_settings *engine);
void pump_destroy(struct pump *pump);

void pump_run(struct lcore *lcore);
/* From any thread. */
void pump_wake(struct lcore *lcore);
