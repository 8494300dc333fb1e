/* A route's `open`: fixed windows, and those that recur by the clock of a zone. */
#include "common/schedule.h"
#include "controlplane/config/calendar.h"
#include "controlplane/config/rules.h"

#define EVERY_DAY 0x7f

struct window_draft {
	struct policy_window window;
	struct policy_range *windows;
	bool is_fixed, has_times;
};

/* Unix time, and the offset with which it was written. */
static int64_t value_moment(const struct value *value, struct policy_range zone, int32_t *offset_s)
{
	struct written_moment written;

	if (!moment_parse(value_text(value), &written))
		value_fail(value,
			   "\"%.80s\" is not a date and time from %d to %d; write it like "
			   "\"2027-01-01T10:00:00+08:00\"",
			   value_text(value), CALENDAR_FIRST_YEAR, CALENDAR_LAST_YEAR);
	*offset_s = written.offset_s;
	if (written.has_offset)
		return written.local_s - written.offset_s;
	if (zone.count == 0)
		value_fail(value,
			   "\"%s\" could be in any time zone; end it with an offset like +08:00 "
			   "or Z, or add zone: Asia/Shanghai",
			   value_text(value));

	int64_t moment_s = zone_moment(policy_of(value), zone, written.local_s);
	*offset_s = (int32_t)(written.local_s - moment_s);
	return moment_s;
}

static void read_zone(const struct value *value, void *target)
{
	const struct policy *policy = policy_of(value);
	struct policy_window *window = &((struct window_draft *)target)->window;

	for (unsigned i = 0; i < policy->rules.window_count; i++) {
		const struct policy_window *earlier = &policy->rules.windows[i];

		if (earlier->shifts.count > 0 &&
		    span_equal(policy_span(policy, earlier->zone), span_of(value_text(value)))) {
			window->zone = earlier->zone;
			window->shifts = earlier->shifts;
			return;
		}
	}
	window->shifts = zone_compile(value);
	window->zone = policy_add_text(value, span_of(value_text(value)));
}

static void read_from(const struct value *value, void *target)
{
	struct window_draft *draft = target;

	draft->is_fixed = true;
	draft->window.from_s = value_moment(value, draft->window.shifts, &draft->window.offset_s);
}

static void read_until(const struct value *value, void *target)
{
	struct window_draft *draft = target;

	draft->is_fixed = true;
	draft->window.until_s = value_moment(value, draft->window.shifts, &(int32_t){0});
	if (draft->window.until_s <= draft->window.from_s)
		value_fail(value, "the window ends before it opens; give a time after `from`");
}

static void require_recurring(const struct value *value, const struct window_draft *draft)
{
	if (draft->is_fixed)
		value_fail(value,
			   "a window has `from` and `until`, or `days` and `times`; keep one "
			   "pair");
	if (draft->window.shifts.count == 0)
		value_fail(value,
			   "nothing says by whose clock; add zone: Asia/Shanghai or another");
}

static void read_day(const struct value *value, void *target)
{
	uint8_t days = weekdays_parse(value_text(value));

	if (!days)
		value_fail(value,
			   "\"%.80s\" is not a day; write a list like [wed, fri] or [mon-fri]",
			   value_text(value));
	*(uint8_t *)target |= days;
}

static void read_days(const struct value *value, void *target)
{
	struct window_draft *draft = target;

	require_recurring(value, draft);
	value_each_of_some(value, read_day, &draft->window.days);
}

static void add_window(const struct value *value, const struct window_draft *draft)
{
	struct policy_rules *rules = &policy_of(value)->rules;

	rules->windows[policy_claim(value, &rules->window_count, POLICY_MAX_WINDOWS, "windows",
				    draft->windows)] = draft->window;
}

static void read_stretch(const struct value *value, void *target)
{
	struct window_draft *draft = target;
	struct policy_window *window = &draft->window;

	if (!stretch_parse(value_text(value), &window->from_s, &window->until_s))
		value_fail(
			value,
			"\"%.80s\" is not a stretch of the day; write it like \"12:00-14:00\" or "
			"\"22:00-02:00\", with a plain hyphen",
			value_text(value));
	if (window->until_s == window->from_s)
		value_fail(value,
			   "\"%s\" ends as it opens; for the whole day write \"00:00-24:00\"",
			   value_text(value));
	if (window->until_s < window->from_s)
		window->until_s += SECONDS_PER_DAY;
	add_window(value, draft);
}

static void read_times(const struct value *value, void *target)
{
	struct window_draft *draft = target;

	require_recurring(value, draft);
	draft->has_times = true;
	draft->window.days = draft->window.days ?: EVERY_DAY;
	value_each_of_some(value, read_stretch, draft);
}

static const struct key window_keys[] = {
	{"zone", .read = read_zone}, {"from", .read = read_from},   {"until", .read = read_until},
	{"days", .read = read_days}, {"times", .read = read_times}, {0},
};

static void read_window(const struct value *value, void *windows)
{
	struct window_draft draft = {.window.until_s = FOR_EVER_S, .windows = windows};

	value_read_mapping(value, window_keys, &draft);
	if (draft.has_times)
		return;
	if (draft.window.days)
		draft.window.until_s = SECONDS_PER_DAY;
	else if (!draft.is_fixed)
		value_fail(value, "the window has no time; add `from` and `until`, or `times`");
	add_window(value, &draft);
}

void read_open(const struct value *value, void *route_draft)
{
	struct route_draft *draft = route_draft;

	value_each_of_some(value, read_window, &draft->route.rules.windows);
}
