/* The report of `stats`, for a running gateway's counters or a replay's. */
#pragma once

#include <jansson.h>

#include "common/counters.h"
#include "controlplane/config/config.h"

json_t *stats_describe(const struct config *config, const struct counters *counters);
