/* Where a route stands in its schedule. Each thread keeps its own, and renews it when it lapses. */
#pragma once

#include "common/schedule.h"

struct timetable {
	uint64_t edition; /* of the rulebook */
	int64_t from_s, until_s;
	bool is_open;
	struct opening opening; /* zeros unless a window is open */
	int64_t next_s;         /* 0: no other opening will begin */
};

static inline void timetable_draw_up(struct timetable *timetable, const struct policy *policy,
				     const struct policy_route *route, int64_t now_s)
{
	struct opening next = {0};

	*timetable = (struct timetable){.from_s = now_s, .until_s = INT64_MAX};
	timetable->is_open = schedule_current(policy, route, now_s, &timetable->opening);
	if (timetable->is_open)
		timetable->until_s = timetable->opening.until_s;
	if (schedule_next(policy, route, now_s, &next))
		timetable->until_s = MIN(timetable->until_s, next.from_s);
	timetable->next_s = next.from_s;
}
