/* The plays on a memif link, by the names that the benchmark's sections give them. */
#pragma once

#include "proxied.h"

/* Exits if there is no such work. */
struct score work_play(const char *name, struct memif *link, struct crowd *crowd,
		       struct backend *backend, const struct order *order);
