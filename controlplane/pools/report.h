/* How the pools stand, for `status`, `stats` and the metrics. */
#pragma once

#include <jansson.h>

#include "controlplane/metrics/families.h"

/* Sets each pool's levels and each server's state in `by_name`, adding what is not there yet. */
json_t *pools_describe(json_t *by_name, const struct policy *policy,
		       const struct pool_report *report);
void pools_add_warnings(const struct policy *policy, const struct pool_report *report,
			json_t *warnings);
void pools_expose(struct exposition *exposition, const struct reading *reading);
