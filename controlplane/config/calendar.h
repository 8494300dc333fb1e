/* How people write dates, times of day and weekdays: in `open`, and to `explain --at`. */
#pragma once

#include "common/span.h"

#define CALENDAR_FIRST_YEAR 1971
#define CALENDAR_LAST_YEAR 2200

struct written_moment {
	int64_t local_s; /* since 1970, by the writer's clock */
	bool has_offset;
	int32_t offset_s;
};

/* "2027-01-01T10:00:00+08:00" or "2027-01-01 10:00". A fraction of a second is dropped. */
bool moment_parse(const char *text, struct written_moment *moment);
/* "12:00-14:00", into seconds after midnight. The end may be "24:00", or before the start. */
bool stretch_parse(const char *text, int64_t *from_s, int64_t *until_s);
/* "wed", "Friday" or "fri-mon", as bits from Sunday up. 0 for any other text. */
uint8_t weekdays_parse(const char *text);
