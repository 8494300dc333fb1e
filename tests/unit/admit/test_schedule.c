/* `open`. Times are written in UTC, and 1 January 2027 is a Friday. */
#include <stdlib.h>
#include <time.h>

#include "common/schedule.h"
#include "fixture.h"

#define OPEN(windows) "routes: [{name: buy, path: '/{item}', open: [" windows "]}]"
#define PARIS(times) OPEN("{zone: Europe/Paris, times: '" times "'}")

static int64_t utc(const char *text)
{
	struct tm time = {0};

	assert_non_null(strptime(text, "%F %T", &time));
	return timegm(&time);
}

static const char *verdict_at(const char *time)
{
	set_unix_time(utc(time));
	return verdict_on((struct question){.line = "GET /1"});
}

#define assert_at(time, expected) assert_string_equal(verdict_at(time), expected)

static void a_fixed_window_opens_and_closes_on_the_second(void **state)
{
	(void)state;
	open_sale(OPEN("{from: '2027-01-01T10:00:00+08:00', until: '2027-01-01T11:00:00+08:00'}"));
	assert_at("2027-01-01 01:58:00", "not_open 120");
	assert_reason("open", "the route opens at 2027-01-01T02:00:00Z", "GET /1");
	wait_ms(119999);
	assert_verdict("not_open 1", "GET /1");
	wait_ms(1);
	assert_verdict("admitted", "GET /1");
	assert_reason("open",
		      "the route is open from 2027-01-01T02:00:00Z until 2027-01-01T03:00:00Z",
		      "GET /1");
	wait_ms(3599999);
	assert_verdict("admitted", "GET /1");
	wait_ms(1);
	assert_verdict("not_open", "GET /1");
	assert_verdict("admitted", "GET /another/route");
}

static void every_spelling_of_a_moment_means_the_same(void **state)
{
	static const char *const spellings[] = {
		"from: 2027-01-01T02:00:00Z",
		"from: '2027-01-01 10:00+08:00'",
		"from: '2027-01-01t07:30:00.250000+0530'",
		"from: '2026-12-31 21:00:00 -05'",
		"from: '2027-01-01 10:00', zone: Asia/Shanghai",
		"from: '2027-01-01T02:00:00Z', zone: Asia/Shanghai",
	};

	(void)state;
	open_sale("");
	for (size_t i = 0; i < ARRAY_LENGTH(spellings); i++) {
		reload_sale(text_of(OPEN("{%s}"), spellings[i]));
		assert_at("2027-01-01 01:59:59", "not_open 1");
		assert_at("2099-01-01 00:00:00", "admitted");
	}
}

static void weekdays_are_those_of_the_zone(void **state)
{
	(void)state;
	open_sale(OPEN("{zone: Asia/Shanghai, days: [wed, Friday], times: ['06:00-07:00', "
		       "'12:00-14:00']}"));
	assert_at("2026-12-31 22:00:00", "admitted");
	assert_at("2026-12-31 23:00:00", "not_open 18000");
	assert_at("2027-01-01 05:59:59", "admitted");
	assert_at("2027-01-01 22:00:00", "not_open 345600");
	assert_at("2027-01-05 22:00:00", "admitted");
}

static void a_window_across_midnight_belongs_to_the_day_on_which_it_opens(void **state)
{
	(void)state;
	open_sale(OPEN("{zone: UTC, days: fri-sat, times: '22:00-02:00'}"));
	assert_at("2027-01-01 01:00:00", "not_open 75600");
	assert_at("2027-01-02 01:59:59", "admitted");
	assert_at("2027-01-03 01:59:59", "admitted");
	assert_at("2027-01-03 22:00:00", "not_open 432000");
}

static void days_alone_are_open_from_midnight_to_midnight(void **state)
{
	(void)state;
	open_sale(OPEN("{zone: America/New_York, days: sat-sun}"));
	assert_at("2027-01-02 04:59:59", "not_open 1");
	assert_at("2027-01-03 05:00:00", "admitted");
	assert_at("2027-01-04 04:59:59", "admitted");
	assert_at("2027-01-04 05:00:00", "not_open 432000");
}

/* At 01:00 UTC on 28 March 2027, Paris goes from 02:00 to 03:00; on 31 October, back. */
static void a_window_follows_the_clock_into_summer_time(void **state)
{
	(void)state;
	open_sale(PARIS("12:00-13:00"));
	assert_at("2027-03-27 11:00:00", "admitted");
	assert_at("2027-03-27 12:00:00", "not_open 79200");
	assert_at("2027-03-28 10:00:00", "admitted");
	assert_at("2087-07-01 09:59:59", "not_open 1");
}

static void a_time_that_the_clocks_skip_comes_as_they_jump(void **state)
{
	(void)state;
	open_sale(PARIS("02:30-04:00"));
	assert_at("2027-03-28 00:59:59", "not_open 1");
	assert_at("2027-03-28 01:59:59", "admitted");
	assert_at("2027-03-28 02:00:00", "not_open 81000");
	reload_sale(OPEN("{zone: Europe/Paris, days: sun, times: '02:10-02:50'}"));
	assert_at("2027-03-21 01:50:00", "not_open 1203600");
}

static void a_time_that_comes_twice_opens_once(void **state)
{
	(void)state;
	open_sale(PARIS("02:10-02:50"));
	assert_at("2027-10-31 00:10:00", "admitted");
	assert_at("2027-10-31 01:10:00", "not_open 86400");
	reload_sale(PARIS("01:00-04:00"));
	assert_at("2027-10-30 23:00:00", "admitted");
	assert_at("2027-10-31 02:59:59", "admitted");
}

static void zones_agree_with_the_c_library_all_year(void **state)
{
	static const char *const zones[] = {"America/Santiago",   "Australia/Lord_Howe",
					    "Africa/Casablanca",  "Asia/Kathmandu",
					    "Pacific/Kiritimati", "Pacific/Pago_Pago"};

	(void)state;
	open_sale("");
	for (size_t i = 0; i < ARRAY_LENGTH(zones); i++) {
		reload_sale(text_of(OPEN("{zone: %s, days: sat, times: '21:00-05:00'}"), zones[i]));
		setenv("TZ", zones[i], true);
		tzset();
		for (time_t now = utc("2027-01-01 00:00:00"), end = now + 365L * SECONDS_PER_DAY;
		     now < end; now += 900) {
			struct tm local;

			localtime_r(&now, &local);
			set_unix_time(now);
			assert_int_equal(ADMITTED_OF(1, "GET /1"),
					 (local.tm_wday == 6 && local.tm_hour >= 21) ||
						 (local.tm_wday == 0 && local.tm_hour < 5));
		}
	}
	unsetenv("TZ");
}

static void of_two_open_windows_the_later_is_the_slot(void **state)
{
	struct opening now, next;

	(void)state;
	open_sale(OPEN("{zone: Asia/Shanghai, times: ['10:00-14:00', '11:00-12:00']}"));

	const struct policy *policy = sale.config->policy;
	assert_true(schedule_current(policy, policy->routes, utc("2027-01-01 03:30:00"), &now));
	assert_int_equal(now.from_s + now.offset_s, utc("2027-01-01 11:00:00"));
	assert_true(schedule_current(policy, policy->routes, utc("2027-01-01 04:00:00"), &now));
	assert_int_equal(now.from_s, utc("2027-01-01 02:00:00"));
	assert_true(schedule_next(policy, policy->routes, now.from_s, &next));
	assert_int_equal(next.from_s, utc("2027-01-01 03:00:00"));
}

static void a_step_of_the_clock_and_a_reload_count_at_once(void **state)
{
	(void)state;
	open_sale(PARIS("12:00-13:00"));
	assert_at("2027-01-01 11:30:00", "admitted");
	assert_at("2027-01-01 10:59:00", "not_open 60");
	reload_sale(PARIS("11:00-13:00"));
	assert_verdict("admitted", "GET /1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SALE_TEST(a_fixed_window_opens_and_closes_on_the_second),
		SALE_TEST(every_spelling_of_a_moment_means_the_same),
		SALE_TEST(weekdays_are_those_of_the_zone),
		SALE_TEST(a_window_across_midnight_belongs_to_the_day_on_which_it_opens),
		SALE_TEST(days_alone_are_open_from_midnight_to_midnight),
		SALE_TEST(a_window_follows_the_clock_into_summer_time),
		SALE_TEST(a_time_that_the_clocks_skip_comes_as_they_jump),
		SALE_TEST(a_time_that_comes_twice_opens_once),
		SALE_TEST(zones_agree_with_the_c_library_all_year),
		SALE_TEST(of_two_open_windows_the_later_is_the_slot),
		SALE_TEST(a_step_of_the_clock_and_a_reload_count_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
