#include "common/schedule.h"

#define DAYS_PER_WEEK 7
#define WEEKDAY_OF_DAY_ZERO 4 /* 1 January 1970 was a Thursday */

/* A window lasts a day at most, and a local date is within a day of UTC's. */
#define DAYS_BACK 3
/* A weekly window can fall into the hour that the clocks skip, but not twice running. */
#define DAYS_AHEAD (2 * DAYS_PER_WEEK + 2)

int64_t zone_moment(const struct policy *policy, struct policy_range zone, int64_t local_s)
{
	const struct zone_shift *shifts = &policy->rules.shifts[zone.first];
	unsigned low = 0, high = zone.count - 1u;

	while (low < high) {
		unsigned middle = (low + high) / 2;

		if (local_s - shifts[middle].offset_s < shifts[middle + 1].from_s)
			high = middle;
		else
			low = middle + 1;
	}

	int64_t moment_s = local_s - shifts[low].offset_s;
	return low == 0 ? moment_s : MAX(moment_s, shifts[low].from_s);
}

struct search {
	int64_t now_s;
	bool wants_next;
	bool has_found;
	struct opening *best;
};

static void offer(struct search *search, struct opening opening)
{
	const struct opening *best = search->best;
	bool has_begun = opening.from_s <= search->now_s;

	if (has_begun == search->wants_next ||
	    opening.until_s <= MAX(search->now_s, opening.from_s))
		return;
	if (!search->has_found ||
	    (opening.from_s == best->from_s ? opening.until_s > best->until_s
					    : (opening.from_s > best->from_s) == has_begun))
		*search->best = opening;
	search->has_found = true;
}

static void offer_days(struct search *search, const struct policy *policy,
		       const struct policy_window *window)
{
	int64_t today = search->now_s / SECONDS_PER_DAY;

	for (int64_t day = MAX(today - DAYS_BACK, 0); day <= today + DAYS_AHEAD; day++) {
		if (!(window->days >> (day + WEEKDAY_OF_DAY_ZERO) % DAYS_PER_WEEK & 1))
			continue;

		int64_t midnight_s = day * SECONDS_PER_DAY;
		int64_t from_s = zone_moment(policy, window->shifts, midnight_s + window->from_s);
		int64_t until_s = zone_moment(policy, window->shifts, midnight_s + window->until_s);
		offer(search, (struct opening){from_s, until_s,
					       (int32_t)(midnight_s + window->from_s - from_s)});
	}
}

static bool find(const struct policy *policy, const struct policy_route *route,
		 struct search search)
{
	struct policy_range windows = route->rules.windows;

	for (unsigned i = windows.first; i < windows.first + windows.count; i++) {
		const struct policy_window *window = &policy->rules.windows[i];

		if (window->days)
			offer_days(&search, policy, window);
		else
			offer(&search,
			      (struct opening){window->from_s, window->until_s, window->offset_s});
	}
	return search.has_found;
}

bool schedule_current(const struct policy *policy, const struct policy_route *route, int64_t now_s,
		      struct opening *opening)
{
	return find(policy, route, (struct search){.now_s = now_s, .best = opening});
}

bool schedule_next(const struct policy *policy, const struct policy_route *route, int64_t now_s,
		   struct opening *opening)
{
	return find(policy, route,
		    (struct search){.now_s = now_s, .wants_next = true, .best = opening});
}
