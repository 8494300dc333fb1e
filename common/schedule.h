/*
 * When a route is open, from its `open` windows. These functions read only the policy: no clock,
 * and no zone file. Times are Unix times.
 */
#pragma once

#include "common/policy.h"

/* One stretch for which one window is open. `from_s` names it: it is the route's slot. */
struct opening {
	int64_t from_s;
	int64_t until_s;  /* the first second that is not part of it */
	int32_t offset_s; /* gmtime(from_s + offset_s) is the start as the configuration wrote it */
};

/* Of overlapping openings, the one that began last. False if none holds, or without `open`. */
bool schedule_current(const struct policy *policy, const struct policy_route *route, int64_t now_s,
		      struct opening *opening);
/* The first that begins after `now_s`. False if none will. */
bool schedule_next(const struct policy *policy, const struct policy_route *route, int64_t now_s,
		   struct opening *opening);

/*
 * The first moment at which the zone's clocks show `local_s` or later. So a time that they skip
 * comes as they jump, and one that they show twice comes the first time. `zone` is not empty.
 */
int64_t zone_moment(const struct policy *policy, struct policy_range zone, int64_t local_s);
