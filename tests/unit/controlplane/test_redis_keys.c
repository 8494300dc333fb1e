/* The `redis` section, the names of the shop's keys, their hash slots, and their saved form. */
#include <stdio.h>

#include "controlplane/config/config.h"
#include "controlplane/redis/slots.h"
#include "controlplane/state/format.h"
#include "samples.h"
#include "unit/unit.h"

static struct config *parse(const char *keys, struct config_error *error)
{
	char text[2048];

	snprintf(text, sizeof(text), WITH("redis: {%s}"), keys);
	return config_parse(text, error);
}

static void sentinels_and_nodes_are_listed_in_the_url(void **state)
{
	struct config_error error;
	struct config *config =
		parse("url: 'redis+sentinel://:pw@a, [::1]:5,c/my%2fshop/2'", &error);
	const struct redis_config *redis = &config->redis;

	(void)state;
	assert_int_equal(redis->topology, REDIS_SENTINEL);
	assert_int_equal(redis->seed_count, 3);
	assert_true(redis_address_equal(&redis->seeds[0], &(struct redis_address){"a", 26379}));
	assert_true(redis_address_equal(&redis->seeds[1], &(struct redis_address){"::1", 5}));
	assert_string_equal(redis->master_name, "my/shop");
	assert_int_equal(redis->database, 2);
	config_free(config);

	config = parse("url: 'redis+cluster://a:7000,b/0'", &error);
	assert_int_equal(config->redis.topology, REDIS_CLUSTER);
	assert_true(
		redis_address_equal(&config->redis.seeds[1], &(struct redis_address){"b", 6379}));
	config_free(config);
}

static void mistakes_are_named(void **state)
{
	static const char *const cases[][2] = {
		{"url: 'redis://a,b'", "only Sentinel and Cluster take several hosts"},
		{"url: 'redis+sentinel://a'", "the master's name is missing"},
		{"url: 'redis+sentinel://a,/shop'", "the host is missing"},
		{"url: 'redis+cluster://a/1'", "only database 0"},
		{"url: 'redis+cluster://a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a'", "at most 16"},
		{"url: 'redis://a', sentinel_password_file: x", "names no sentinels"},
		{"url: 'redis://a', missing_stock: sold_out", "add redis.stock_key"},
		{"url: 'redis://a', stock_key: 'stock:{itme}'", "must hold {item} once"},
		{"url: 'redis://a', stock_key: '{item}{item}'", "must hold {item} once"},
		{"url: 'redis://a', stock_key: '{item}{slot:%B}'", "takes only %Y"},
		{"url: 'redis://a', stock_key: '{item}{slot:%}'", "takes only %Y"},
		{"url: 'redis://a', stock_key: '{item}{slot:%H'", "needs a format"},
		{"url: 'redis://a', stock_key: '{item}{slot:yyyyMMdd}'", "needs a format"},
		{"url: 'redis://a', stock_key: '{item}{solt:%H}'", "belongs inside {slot:FORMAT}"},
		{"url: 'redis://a', bought_key: '{item}{slot}'", "only stock_key takes a {slot}"},
	};
	struct config_error error;

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		assert_null(parse(cases[i][0], &error));
		if (!strstr(error.message, cases[i][1]))
			fail_msg("%s gave: %s", cases[i][0], error.message);
	}
}

static void a_name_gives_its_item_and_slot_and_back(void **state)
{
	struct key_template template;
	char text[KEY_NAME_BYTES];
	struct span item, name = SPAN("s*:{a:1}:202701011200");
	uint64_t slot;

	(void)state;
	assert_null(key_template_parse(&template, "s*:{{item}}:{slot}"));
	assert_true(key_template_match(&template, name, &item, &slot));
	assert_true(span_equal(item, SPAN("a:1")));
	assert_int_equal(slot,
			 slot_of_local_time(1798804800 + 59) & key_template_slot_mask(&template));
	assert_true(span_equal(key_template_name(&template, item, slot, text), name));
	assert_string_equal(key_template_prefix(&template, text), "s*:{");
	assert_string_equal(key_template_pattern(&template, text), "s\\*:{*}:????????????");
}

static void other_names_do_not_match(void **state)
{
	static const char *const names[] = {"",         "s::1212",  "t:1:1212",
					    "s:1:1x12", "s:1:1213", "s:1:121"};
	struct key_template template;
	char name[2 * KEY_NAME_BYTES];
	struct span item;
	uint64_t slot;

	(void)state;
	assert_null(key_template_parse(&template, "s:{item}:{slot:%H%H}"));
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		assert_false(key_template_match(&template, span_of(names[i]), &item, &slot));
	for (int length = 255; length <= 256; length++) {
		snprintf(name, sizeof(name), "s:%0*d:1212", length, 1);
		assert_int_equal(key_template_match(&template, span_of(name), &item, &slot),
				 length == 255);
	}
	snprintf(name, sizeof(name), "%0255d{item}", 0);
	assert_non_null(key_template_parse(&template, name));
}

static void only_the_first_braces_with_text_are_a_hash_tag(void **state)
{
	static const char *const cases[][2] = {
		{"a{b}{c}", "b"}, {"a{}{c}", "a{}{c}"}, {"a{{b}}", "{b"}, {"a}b{", "a}b{"}};

	(void)state;
	assert_int_equal(slot_of_key(SPAN("x{123456789}")), 0x31c3); /* CRC-16/XMODEM's check */
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_true(span_equal(slot_tag_of(span_of(cases[i][0])), span_of(cases[i][1])));
}

static bool redirects(const char *error, struct redirection *to)
{
	redisReply reply = {REDIS_REPLY_ERROR, .len = strlen(error), .str = (char *)error};

	return redirection_read(&reply, &(struct redis_address){"asked", 1}, to);
}

static void redirections_are_read_strictly(void **state)
{
	static const char *const bad[] = {"MOVED ",      "MOVED 1",         "MOVED 16384 a:1",
					  "MOVED 1 a:0", "MOVED 1 a:65536", "ASKING 1 a:1"};
	struct redirection to;

	(void)state;
	assert_true(redirects("MOVED 16383 2001:db8::1:7000", &to) && to.is_lasting);
	assert_int_equal(to.slot, 16383);
	assert_true(redis_address_equal(&to.node, &(struct redis_address){"2001:db8::1", 7000}));
	assert_true(redirects("ASK 0 :7001", &to) && !to.is_lasting);
	assert_true(redis_address_equal(&to.node, &(struct redis_address){"asked", 7001}));
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		assert_false(redirects(bad[i], &to));
}

static void apply(void *list, const struct change *change, bool is_unwritten)
{
	assert_false(is_unwritten);
	change_apply(change, list);
}

/* Returns the entry's number after a save and a restore, or -1 if the file is refused. */
static int64_t round_trip(enum list_id id, enum change_kind kind, struct span key)
{
	static struct list list;
	struct state_image image = {0};
	int64_t number = -1;

	list_init(&list, id, &(struct table_sizes){0});
	state_image_begin(&image, &list);
	state_image_add(&image, id, kind, key, UINT32_MAX, false);
	state_image_seal(&image);
	if (state_image_read(&image, &list, apply, &list) == STATE_SOUND)
		number = list_find(&list, key)->units;
	state_image_free(&image);
	list_release(&list);
	return number;
}

static void saved_entries_return_and_none_that_the_dataplane_would_refuse(void **state)
{
	char longest[MESSAGE_MAX_TEXT_BYTES] = "", text[LIST_MAX_KEY_BYTES];
	struct span word = {longest, sizeof(longest)};

	(void)state;
	assert_int_equal(round_trip(LIST_RESERVED, CHANGE_ADD, pair_key(word, word, text)), 0);
	assert_int_equal(round_trip(LIST_STOCK, CHANGE_UNITS, stock_key_make(word, 7, text)),
			 UINT32_MAX);
	assert_int_equal(round_trip(LIST_BLOCKED_USERS, CHANGE_BAN, word), UINT32_MAX);
	assert_int_equal(round_trip(LIST_RESERVED, CHANGE_ADD, SPAN("\1a\2b")), -1);
	assert_int_equal(round_trip(LIST_BOUGHT, CHANGE_BAN, SPAN("\1a\1b")), -1);
	assert_int_equal(round_trip(LIST_STOCK, CHANGE_UNITS, SPAN("\1a\1b")), -1);
	assert_int_equal(round_trip(LIST_SOLD_OUT, CHANGE_UNITS, SPAN("a")), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sentinels_and_nodes_are_listed_in_the_url),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(a_name_gives_its_item_and_slot_and_back),
		cmocka_unit_test(other_names_do_not_match),
		cmocka_unit_test(only_the_first_braces_with_text_are_a_hash_tag),
		cmocka_unit_test(redirections_are_read_strictly),
		cmocka_unit_test(saved_entries_return_and_none_that_the_dataplane_would_refuse),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
