/* The parts of `stats` that say how hard servers and lcores work. */
#pragma once

#include <jansson.h>

#include "common/counters.h"

json_t *describe_pools(const struct policy *policy, const struct counters *counters);
json_t *describe_lcores(const struct settings *settings, const struct counters *counters);
