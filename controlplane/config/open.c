/* A route's `open`: fixed windows, and those that recur by the clock of a zone. */
#include <ctype.h>
#include <time.h>

#include "common/schedule.h"
#include "controlplane/config/rules.h"

#define EVERY_DAY 0x7f
#define FIRST_YEAR 1971
#define LAST_YEAR 2200
#define MOST_OFFSET_S (18 * 3600)

struct window_draft {
	struct policy_window window;
	struct policy_range *windows;
	bool is_fixed, has_times;
};

static bool take(const char **text, const char *any_of)
{
	bool is_there = **text && strchr(any_of, **text);

	*text += is_there;
	return is_there;
}

static bool take_digits(const char **text, int count, int *number)
{
	for (*number = 0; count > 0 && isdigit((unsigned char)**text); count--)
		*number = *number * 10 + *(*text)++ - '0';
	return count == 0;
}

/* "9:30", "09:30" or "09:30:15", up to "24:00". */
static bool take_clock(const char **text, int64_t *clock_s)
{
	int hour, minute, second = 0;

	if (!take_digits(text, strspn(*text, "0123456789") == 1 ? 1 : 2, &hour) ||
	    !take(text, ":") || !take_digits(text, 2, &minute) ||
	    (take(text, ":") && !take_digits(text, 2, &second)))
		return false;
	*clock_s = (hour * 60 + minute) * 60 + second;
	return minute < 60 && second < 60 && *clock_s <= SECONDS_PER_DAY;
}

static bool take_date(const char **text, int64_t *midnight_s)
{
	int year, month, day;

	if (!take_digits(text, 4, &year) || !take(text, "-") || !take_digits(text, 2, &month) ||
	    !take(text, "-") || !take_digits(text, 2, &day))
		return false;

	struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
	*midnight_s = timegm(&date);
	return date.tm_mon == month - 1 && year >= FIRST_YEAR && year <= LAST_YEAR;
}

/* "Z", "+08:00", "+0800" or "+08". */
static bool parse_offset(const char *text, int32_t *offset_s)
{
	int sign = *text == '-' ? -1 : 1, hours = 0, minutes = 0;

	if (!take(&text, "Zz")) {
		if (!take(&text, "+-") || !take_digits(&text, 2, &hours))
			return false;
		if ((take(&text, ":") || *text) && !take_digits(&text, 2, &minutes))
			return false;
	}
	*offset_s = sign * (hours * 60 + minutes) * 60;
	return !*text && minutes < 60 && sign * *offset_s <= MOST_OFFSET_S;
}

/* Unix time, and the offset with which it was written. A fraction of a second is dropped. */
static int64_t value_moment(const struct value *value, struct policy_range zone, int32_t *offset_s)
{
	const char *rest = value_text(value);
	int64_t midnight_s = 0, clock_s = 0;
	bool is_time =
		take_date(&rest, &midnight_s) && take(&rest, "Tt ") && take_clock(&rest, &clock_s);

	if (take(&rest, "."))
		rest += strspn(rest, "0123456789");
	take(&rest, " ");
	if (!is_time || (*rest && !parse_offset(rest, offset_s)))
		value_fail(value,
			   "\"%.80s\" is not a date and time from %d to %d; write it like "
			   "\"2027-01-01T10:00:00+08:00\"",
			   value_text(value), FIRST_YEAR, LAST_YEAR);

	int64_t local_s = midnight_s + clock_s;
	if (*rest)
		return local_s - *offset_s;
	if (zone.count == 0)
		value_fail(value,
			   "\"%s\" could be in any time zone; end it with an offset like +08:00 "
			   "or Z, or add zone: Asia/Shanghai",
			   value_text(value));

	int64_t moment_s = zone_moment(policy_of(value), zone, local_s);
	*offset_s = (int32_t)(local_s - moment_s);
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

/* From Sunday, 0. Negative for no day. */
static int weekday_of(struct span name)
{
	static const char *const days[] = {"sunday",   "monday", "tuesday", "wednesday",
					   "thursday", "friday", "saturday"};

	name = span_trimmed(name);
	for (int day = 0; day < (int)ARRAY_LENGTH(days); day++)
		if (name.length >= 3 && strncasecmp(days[day], name.data, name.length) == 0)
			return day;
	return -1;
}

static void read_day(const struct value *value, void *target)
{
	const char *text = value_text(value), *dash = strchr(text, '-');
	int day = weekday_of((struct span){text, strcspn(text, "-")});
	int last = dash ? weekday_of(span_of(dash + 1)) : day;
	uint8_t *days = target;

	if (day < 0 || last < 0)
		value_fail(value,
			   "\"%.80s\" is not a day; write a list like [wed, fri] or [mon-fri]",
			   text);
	for (*days |= 1 << last; day != last; day = (day + 1) % 7)
		*days |= 1 << day;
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
	const char *rest = value_text(value);
	bool is_stretch = take_clock(&rest, &window->from_s) && window->from_s < SECONDS_PER_DAY;

	take(&rest, " ");
	is_stretch &= take(&rest, "-");
	take(&rest, " ");
	if (!is_stretch || !take_clock(&rest, &window->until_s) || *rest)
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
