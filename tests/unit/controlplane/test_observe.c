/* The sketches and the verdict log, on samples made up here. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "controlplane/observe/sketch.h"
#include "controlplane/observe/verdict_log.h"
#include "unit/unit.h"

#define START_NS (1000 * NS_PER_S)
#define START_MS 1000000

static struct sketch sketch;
static struct tally busiest[4];

static unsigned rank(uint64_t now_ns)
{
	return sketch_busiest(&sketch, now_ns, busiest, ARRAY_LENGTH(busiest));
}

static void a_sketch_is_exact_for_a_few_keys_and_forgets_them(void **state)
{
	(void)state;
	memset(&sketch, 0, sizeof(sketch));
	sketch_init(&sketch);
	sketch_add(&sketch, SPAN("once"), 1, false, START_NS);
	for (unsigned i = 0; i < 5; i++)
		sketch_add(&sketch, SPAN("often"), 1, i < 2, START_NS + i * NS_PER_S);
	assert_int_equal(rank(START_NS + 9 * NS_PER_S), 2);
	assert_true(span_equal(SHORT_TEXT_SPAN(busiest[0].key), SPAN("often")));
	assert_int_equal(busiest[0].requests, 5);
	assert_int_equal(busiest[0].refused, 2);
	assert_int_equal(tally_margin(&busiest[0]), 0);
	assert_int_equal(rank(START_NS + 11 * NS_PER_S), 1);
	assert_int_equal(busiest[0].requests, 3);
}

static void a_heavy_key_stands_out_of_a_crowd_of_which_none_is_accused(void **state)
{
	(void)state;
	memset(&sketch, 0, sizeof(sketch));
	sketch_init(&sketch);
	for (uint32_t i = 0; i < 50000; i++)
		sketch_add(&sketch,
			   i % 100 ? (struct span){(char *)&i, sizeof(i)} : SPAN("the bot"), 1024,
			   true, START_NS + i * (NS_PER_S / 5000));
	assert_int_equal(rank(START_NS + 9 * NS_PER_S), 1);
	assert_true(span_equal(SHORT_TEXT_SPAN(busiest[0].key), SPAN("the bot")));
	assert_int_equal(busiest[0].requests, 500 * 1024);
}

static void no_count_is_called_exact_once_requests_went_unseen(void **state)
{
	(void)state;
	memset(&sketch, 0, sizeof(sketch));
	sketch_init(&sketch);
	sketch_add(&sketch, SPAN("early"), 1, true, START_NS);
	sketch_add(&sketch, SPAN("late"), 256, true, START_NS);
	for (unsigned i = 0; i < 5; i++)
		sketch_add(&sketch, SPAN("unlucky"), 64, true, START_NS);
	assert_int_equal(rank(START_NS), 0);

	uint64_t later_ns = START_NS + SKETCH_SECONDS * NS_PER_S;
	for (uint32_t i = 0; i < 2 * SKETCH_KEYS; i++)
		sketch_add(&sketch, i % 16 ? (struct span){(char *)&i, sizeof(i)} : SPAN("the bot"),
			   1, true, later_ns);
	assert_int_equal(rank(later_ns), 1);
	assert_int_equal(busiest[0].requests, 2 * SKETCH_KEYS / 16);
}

/* Closes the log's file, and returns its lines, which must be ASCII without controls. */
static json_t *lines_of(const struct verdict_log *log)
{
	FILE *file = fdopen(log->descriptor, "r");
	json_t *lines = json_array();
	char text[8192];

	rewind(file);
	while (fgets(text, sizeof(text), file)) {
		for (const char *c = text; *c != '\n'; c++)
			assert_in_range(*c, ' ', '~');
		assert_int_equal(json_array_append_new(lines, json_loads(text, 0, NULL)), 0);
	}
	fclose(file);
	return lines;
}

static const char *text_at(const json_t *line, const char *key)
{
	return json_string_value(json_object_get(line, key));
}

static void a_client_s_bytes_stay_in_their_field(void **state)
{
	struct verdict_log log = {memfd_create("log", 0), .lines_per_second = 10};
	struct sample sample = {.time_ns = START_NS, .weight = 1};

	(void)state;
	sample.decision.would_be = VERDICT_SOLD_OUT;
	SHORT_TEXT_SET(sample.decision.item, SPAN("\"}\n\033[2J\xff\xc3\xa9"));
	verdict_log_write(&log, &sample, 1, START_MS + 250, 86400500);

	json_t *lines = lines_of(&log), *line = json_array_get(lines, 0);
	assert_int_equal(json_array_size(lines), 1);
	assert_string_equal(text_at(line, "item"), "\"}\n\033[2J\\xff\xc3\xa9");
	assert_string_equal(text_at(line, "time"), "1970-01-02T00:00:00.250Z");
	assert_string_equal(text_at(line, "dry_run"), "sold_out");
	json_decref(lines);
}

static void a_flood_keeps_to_the_rate_with_its_weight_and_its_rare_verdicts(void **state)
{
	static struct sample batch[400];
	struct verdict_log log = {memfd_create("log", 0), .lines_per_second = 100};
	json_int_t refused = 0, admitted = 0;

	(void)state;
	for (unsigned i = 0; i < ARRAY_LENGTH(batch); i++)
		batch[i] = (struct sample){.weight = i ? 16 : 1,
					   .decision.verdict =
						   i ? VERDICT_SOLD_OUT : VERDICT_ADMITTED};
	for (int64_t tick = 0; tick < 100; tick++)
		verdict_log_write(&log, batch, ARRAY_LENGTH(batch), START_MS + 100 * tick,
				  START_MS);

	json_t *lines = lines_of(&log);
	for (size_t i = 0; i < json_array_size(lines); i++) {
		const json_t *line = json_array_get(lines, i);

		*(strcmp(text_at(line, "verdict"), "admitted") == 0 ? &admitted : &refused) +=
			json_integer_value(json_object_get(line, "weight"));
	}
	assert_in_range(json_array_size(lines), 1000, 1150);
	assert_int_equal(admitted, 100);
	assert_in_range(refused, 399 * 16 * 97, 399 * 16 * 103);
	json_decref(lines);
}

static void the_weights_add_up_at_the_lowest_rate(void **state)
{
	struct verdict_log log = {memfd_create("log", 0), .lines_per_second = 1};
	json_int_t sum = 0;

	(void)state;
	for (int64_t tick = 0; tick < 50000; tick++)
		verdict_log_write(&log, &(struct sample){.weight = 10}, 1, START_MS + 100 * tick,
				  START_MS);

	json_t *lines = lines_of(&log);
	for (size_t i = 0; i < json_array_size(lines); i++)
		sum += json_integer_value(json_object_get(json_array_get(lines, i), "weight"));
	assert_in_range(json_array_size(lines), 4500, 5500);
	assert_in_range(sum, 450000, 550000);
	json_decref(lines);
}

static void a_full_disk_is_noted(void **state)
{
	struct verdict_log log = {open("/dev/full", O_WRONLY), .lines_per_second = 10};

	(void)state;
	verdict_log_write(&log, &(struct sample){.weight = 1}, 1, START_MS, START_MS);
	assert_int_equal(log.error, ENOSPC);
	close(log.descriptor);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sketch_is_exact_for_a_few_keys_and_forgets_them),
		cmocka_unit_test(a_heavy_key_stands_out_of_a_crowd_of_which_none_is_accused),
		cmocka_unit_test(no_count_is_called_exact_once_requests_went_unseen),
		cmocka_unit_test(a_client_s_bytes_stay_in_their_field),
		cmocka_unit_test(a_flood_keeps_to_the_rate_with_its_weight_and_its_rare_verdicts),
		cmocka_unit_test(the_weights_add_up_at_the_lowest_rate),
		cmocka_unit_test(a_full_disk_is_noted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
