/* Warnings about drops come and go with the drops. */
#include "symptoms.h"
#include "unit/unit.h"

static struct warnings warnings_at(struct symptoms *symptoms, const struct counters *total,
				   int64_t now_ms)
{
	struct warnings warnings = {0};

	symptoms_warn(symptoms, total, now_ms, &warnings);
	return warnings;
}

static void a_warning_ends_after_its_drops_and_hides_no_other(void **state)
{
	struct symptoms symptoms = {0};
	struct counters total = {0};

	(void)state;
	assert_string_equal(warnings_at(&symptoms, &total, 0).texts[0], "");
	total.drops[DROP_UNFINISHED_CHECKSUM]++;
	assert_non_null(strstr(warnings_at(&symptoms, &total, 1).texts[0], "checksums"));

	total.drops[DROP_TOO_LONG]++;
	struct warnings both = warnings_at(&symptoms, &total, SYMPTOM_LASTS_MS);
	assert_non_null(strstr(both.texts[0], "checksums"));
	assert_non_null(strstr(both.texts[1], "longer"));

	struct warnings one = warnings_at(&symptoms, &total, SYMPTOM_LASTS_MS + 1);
	assert_non_null(strstr(one.texts[0], "longer"));
	assert_string_equal(one.texts[1], "");
	assert_string_equal(warnings_at(&symptoms, &total, 100000).texts[0], "");

	total.drops[DROP_UNFINISHED_CHECKSUM]++;
	assert_non_null(strstr(warnings_at(&symptoms, &total, 100001).texts[0], "checksums"));
}

static void repeats_and_warnings_beyond_the_room_are_left_out(void **state)
{
	struct warnings warnings = {0};

	(void)state;
	for (int i = 0; i < 4 * WARNINGS_MOST; i++)
		warnings_add(&warnings, "%c", 'a' + i / 2);
	for (int i = 0; i < WARNINGS_MOST; i++)
		assert_int_equal(warnings.texts[i][0], 'a' + i);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_warning_ends_after_its_drops_and_hides_no_other),
		cmocka_unit_test(repeats_and_warnings_beyond_the_room_are_left_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
