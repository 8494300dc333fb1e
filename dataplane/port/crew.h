/* All the lcores of the box, as the control thread sees them. Only that thread calls these. */
#pragma once

#include "port/driver.h"

struct crew;

/*
 * Checks that the lcores' CPUs can be used, and moves the caller to the others, if there are any.
 * Logs one line and returns false on failure.
 */
bool crew_reserve_cpus(const struct settings *settings);

/* `engine` has what all engines share; the rest is filled in for each. NULL when memory is short.
 */
struct crew *crew_create(struct driver *driver, const struct engine_settings *engine);
/* Returns once the requests in flight are finished, or `timeouts.stop` has passed. */
void crew_stop(struct crew *crew);
/* Stops the lcores first. */
void crew_destroy(struct crew *crew);

/* Logs one line and returns false on failure. */
bool crew_start(struct crew *crew);

/* Returns once every lcore has finished the turn that it was in, and all it read during it. */
void crew_synchronize(struct crew *crew);

/* Returns once every lcore has finished it, and reads nothing of the former judge. */
void crew_reload(struct crew *crew, struct reload *reload);

/* Has an lcore announce some of the port's addresses: a bit for each. Does not wait. */
void crew_announce(struct crew *crew, uint8_t port, uint16_t addresses);

void crew_accumulate(const struct crew *crew, struct counters *total);
