#include "controlplane/config/calendar.h"

#include <ctype.h>
#include <time.h>

#include "common/policy.h"
#include "controlplane/config/syntax.h"

#define MOST_OFFSET_S (18 * 3600)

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
	return date.tm_mon == month - 1 && year >= CALENDAR_FIRST_YEAR &&
	       year <= CALENDAR_LAST_YEAR;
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

bool moment_parse(const char *text, struct written_moment *moment)
{
	int64_t midnight_s, clock_s;

	if (!take_date(&text, &midnight_s) || !take(&text, "Tt ") || !take_clock(&text, &clock_s))
		return false;
	if (take(&text, "."))
		text += strspn(text, "0123456789");
	take(&text, " ");
	*moment = (struct written_moment){midnight_s + clock_s, *text != '\0', 0};
	return !moment->has_offset || parse_offset(text, &moment->offset_s);
}

bool stretch_parse(const char *text, int64_t *from_s, int64_t *until_s)
{
	if (!take_clock(&text, from_s) || *from_s == SECONDS_PER_DAY)
		return false;
	take(&text, " ");
	if (!take(&text, "-"))
		return false;
	take(&text, " ");
	return take_clock(&text, until_s) && !*text;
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

uint8_t weekdays_parse(const char *text)
{
	const char *dash = strchr(text, '-');
	int day = weekday_of((struct span){text, strcspn(text, "-")});
	int last = dash ? weekday_of(span_of(dash + 1)) : day;

	if (day < 0 || last < 0)
		return 0;

	uint8_t days = 1 << last;
	for (; day != last; day = (day + 1) % 7)
		days |= 1 << day;
	return days;
}
