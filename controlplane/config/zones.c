/* Turns a time zone's name into a table of its clock changes, so the dataplane reads no file. */
#include <stdlib.h>
#include <time.h>

#include "controlplane/config/rules.h"

#define ZONE_FOLDER "/usr/share/zoneinfo/"
#define ZONE_MAGIC "TZif"
#define MOST_NAME_BYTES 64
#define MOST_SHIFTS 512

/* From 2020 to 2100. Not from today, or the same file would compile to a new policy each time. */
#define FIRST_S INT64_C(1577836800)
#define LAST_S INT64_C(4102444800)

/* The C library would take any other name for UTC, and say nothing. */
static bool is_zone_file(const char *path)
{
	char magic[sizeof(ZONE_MAGIC)] = "";
	FILE *file = fopen(path, "re");

	if (!file)
		return false;

	bool is_zone = fread(magic, 1, sizeof(magic) - 1, file) && strcmp(magic, ZONE_MAGIC) == 0;
	fclose(file);
	return is_zone;
}

static int32_t offset_at(int64_t time_s)
{
	return (int32_t)localtime_r(&(time_t){time_s}, &(struct tm){0})->tm_gmtoff;
}

static int64_t find_change(int64_t before_s, int64_t after_s)
{
	int32_t former_s = offset_at(before_s);

	while (after_s - before_s > 1) {
		int64_t middle_s = (before_s + after_s) / 2;

		*(offset_at(middle_s) == former_s ? &before_s : &after_s) = middle_s;
	}
	return after_s;
}

/* Of the process's own zone. Returns how many. */
static unsigned list_shifts(struct zone_shift shifts[MOST_SHIFTS])
{
	unsigned count = 1;

	tzset();
	shifts[0].offset_s = offset_at(FIRST_S);
	for (int64_t day_s = FIRST_S; day_s < LAST_S && count < MOST_SHIFTS;
	     day_s += SECONDS_PER_DAY) {
		if (offset_at(day_s) == shifts[count - 1].offset_s)
			continue;
		shifts[count].from_s = find_change(day_s - SECONDS_PER_DAY, day_s);
		shifts[count++].offset_s = offset_at(day_s);
	}
	return count;
}

static unsigned list_shifts_of(const struct value *value, const char *path,
			       struct zone_shift shifts[MOST_SHIFTS])
{
	const char *setting = getenv("TZ");
	char *own = setting ? value_allocated(value, strdup(setting)) : NULL;

	setenv("TZ", path, true);

	unsigned count = list_shifts(shifts);
	if (own)
		setenv("TZ", own, true);
	else
		unsetenv("TZ");
	tzset();
	free(own);
	return count;
}

struct policy_range zone_compile(const struct value *value)
{
	struct policy_rules *rules = &policy_of(value)->rules;
	const char *name = value_text(value);
	char path[sizeof(ZONE_FOLDER) + MOST_NAME_BYTES];
	struct zone_shift shifts[MOST_SHIFTS] = {0};
	struct policy_range range = {0};

	if (snprintf(path, sizeof(path), ZONE_FOLDER "%s", name) >= (int)sizeof(path) ||
	    strchr(name, '.') || !is_zone_file(path))
		value_fail(value,
			   "no time zone is named \"%.80s\"; write it like Asia/Shanghai, "
			   "Europe/Paris or UTC, with those capitals, and install tzdata",
			   name);

	unsigned count = list_shifts_of(value, path, shifts);
	for (unsigned i = 0; i < count; i++)
		rules->shifts[policy_claim(value, &rules->shift_count, POLICY_MAX_ZONE_SHIFTS,
					   "clock changes (160 for a zone with summer time)",
					   &range)] = shifts[i];
	return range;
}
