/* The tables of users, reservations, purchases and stock, and the queue of bans. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>

#include "admit/level_table.h"
#include "admit/lists.h"
#include "harness/dice.h"
#include "unit/unit.h"

#define CAPACITY 16
#define NOON_S INT64_C(1798804800) /* of 1 January 2027 */
#define TO_THE_HOUR (UINT64_MAX << 8 * SLOT_HOUR)

static struct lists *lists;

static int set_up(void **unused)
{
	struct hash_key key;

	(void)unused;
	hash_key_init(&key, HASH_SIPHASH, (const uint8_t *)"a sixteen-byte key");
	lists = lists_create(&(struct table_sizes){.blocked_users = CAPACITY,
						   .reservations = CAPACITY,
						   .purchases = CAPACITY,
						   .stock_keys = CAPACITY},
			     &key);
	return !lists;
}

static int tear_down(void **unused)
{
	(void)unused;
	lists_destroy(lists);
	return 0;
}

static uint64_t item(const char *text)
{
	return lists_item_key(lists, span_of(text));
}

static uint64_t user(const char *text)
{
	return lists_user_key(lists, span_of(text));
}

/* -1 for unknown. */
static int64_t units(const char *text, int64_t opening_s)
{
	struct stock_level stock = lists_stock(lists, item(text), opening_s);

	return stock.is_known ? (int64_t)stock.units : -1;
}

static void a_reservation_is_for_one_user_and_one_item(void **state)
{
	(void)state;
	lists_edit_pair(lists, LIST_RESERVED, LIST_ADD, SPAN("1"), SPAN("23"));
	assert_true(lists_reserved(lists, item("1"), user("23")));
	assert_false(lists_reserved(lists, item("12"), user("3")));
	assert_false(lists_reserved(lists, item("23"), user("1")));
	assert_false(lists_bought(lists, item("1"), user("23")));
	assert_false(lists_blocks_any_user(lists));

	lists_edit_item(lists, LIST_BLOCKED_USERS, LIST_ADD, SPAN("23"));
	lists_edit_pair(lists, LIST_BOUGHT, LIST_ADD, SPAN("1"), SPAN("23"));
	lists_edit_pair(lists, LIST_RESERVED, LIST_REMOVE, SPAN("1"), SPAN("23"));
	assert_true(lists_blocks_any_user(lists) && lists_blocks_user(lists, user("23")));
	assert_true(lists_bought(lists, item("1"), user("23")));
	assert_false(lists_reserved(lists, item("1"), user("23")));
}

static void stock_is_unknown_until_given_unless_missing_means_sold_out(void **state)
{
	(void)state;
	assert_false(lists_know_any_stock(lists));
	lists_edit_stock(lists, LIST_ADD, SPAN("1"), 0, 5);
	lists_edit_stock(lists, LIST_ADD, SPAN("1"), 0, 4);
	assert_int_equal(units("1", STOCK_NO_OPENING), 4);
	assert_int_equal(units("1", NOON_S), 4);
	assert_int_equal(units("2", NOON_S), -1);

	lists_set_stock_rules(lists, &(struct stock_rules){.missing_is_sold_out = true});
	assert_int_equal(units("2", NOON_S), 0);
	assert_true(lists_stock(lists, item("2"), NOON_S).is_missing);
}

static void one_slot_s_sell_out_leaves_the_next_alone(void **state)
{
	(void)state;
	lists_set_stock_rules(lists, &(struct stock_rules){TO_THE_HOUR, true});
	lists_edit_stock(lists, LIST_ADD, SPAN("1"), slot_of_local_time(NOON_S), 0);
	lists_edit_stock(lists, LIST_ADD, SPAN("1"), slot_of_local_time(NOON_S + 3600), 7);
	assert_int_equal(units("1", NOON_S + 3599), 0);
	assert_int_equal(units("1", NOON_S + 3600), 7);
	assert_int_equal(units("1", NOON_S + 3600 + 1800), 7);
	assert_int_equal(units("1", STOCK_NO_OPENING), -1);
}

static void a_full_stock_table_counts_new_keys_and_still_follows_old_ones(void **state)
{
	(void)state;
	for (uint64_t slot = 0; slot < CAPACITY + 3; slot++)
		lists_edit_stock(lists, LIST_ADD, SPAN("1"), slot, 9);
	lists_edit_stock(lists, LIST_ADD, SPAN("1"), 0, 0);
	assert_int_equal(lists_state(lists, LIST_STOCK).entries, CAPACITY);
	assert_int_equal(lists_state(lists, LIST_STOCK).rejected, 3);
	assert_int_equal(units("1", NOON_S), 0);

	lists_clear_spare(lists, LIST_STOCK);
	lists_edit_stock(lists, LIST_ADD_TO_SPARE, SPAN("2"), 0, 2);
	assert_int_equal(units("2", NOON_S), -1);
	lists_publish_spare(lists, LIST_STOCK);
	assert_int_equal(units("1", NOON_S), -1);
	assert_int_equal(units("2", NOON_S), 2);
}

static void slots_follow_the_calendar(void **state)
{
	(void)state;
	for (time_t local_s = 0; local_s < INT64_C(1) << 33; local_s += 86400 - 7) {
		struct tm date;

		gmtime_r(&local_s, &date);
		assert_int_equal(slot_of_local_time(local_s),
				 SLOT_FIELD(SLOT_CENTURY, 19 + date.tm_year / 100) |
					 SLOT_FIELD(SLOT_YEAR, date.tm_year % 100) |
					 SLOT_FIELD(SLOT_MONTH, date.tm_mon + 1) |
					 SLOT_FIELD(SLOT_DAY, date.tm_mday) |
					 SLOT_FIELD(SLOT_HOUR, date.tm_hour) |
					 SLOT_FIELD(SLOT_MINUTE, date.tm_min) |
					 SLOT_FIELD(SLOT_SECOND, date.tm_sec));
	}
}

/* Most keys have one of two homes, so that lines overflow and wrap round. */
static uint64_t crowded_key(uint64_t number)
{
	return (number % 2 ? UINT64_C(0xffffffff) << 32 : 0) | (number + 1) << 1;
}

static void the_level_table_agrees_with_an_array(void **state)
{
	struct dice dice = {1};
	struct level_table table;
	uint32_t twin[2 * CAPACITY] = {0}, count = 0, level;

	(void)state;
	assert_true(level_table_init(&table, CAPACITY));
	for (uint32_t step = 1; step < 20000; step++) {
		uint64_t number = dice_roll(&dice) % ARRAY_LENGTH(twin);

		if (dice_roll(&dice) % 2) {
			bool fits = twin[number] || count < CAPACITY;

			assert_int_equal(level_table_set(&table, crowded_key(number), step), fits);
			count += fits && !twin[number];
			twin[number] = fits ? step : 0;
		} else {
			level_table_remove(&table, crowded_key(number));
			count -= twin[number] != 0;
			twin[number] = 0;
		}
		for (number = 0; number < ARRAY_LENGTH(twin); number++)
			assert_int_equal(
				level_table_get(&table, crowded_key(number), &level) ? level : 0,
				twin[number]);
	}
	level_table_release(&table);
}

static void a_ban_names_a_user_an_address_or_a_whole_ipv6_network(void **state)
{
	char text[ADDRESS_TEXT_BYTES], long_user[MESSAGE_MAX_TEXT_BYTES + 1] = {0};
	struct address ipv4 = {.bytes = {[10] = 0xff, 0xff, 198, 19, 0, 7}};
	struct address ipv6 = {.bytes = {0x20, 1, 0xd, 0xb8, [7] = 1, [15] = 7}};
	struct ban ban;

	(void)state;
	assert_true(lists_ban_address(lists, &ipv4, 1) && lists_ban_address(lists, &ipv6, 2));
	assert_true(lists_ban_user(lists, SPAN("ann"), 3));
	assert_false(lists_ban_user(lists, (struct span){long_user, sizeof(long_user)}, 4));
	assert_true(lists_take_ban(lists, &ban));
	assert_string_equal(prefix_format(&ban.prefix, text), "198.19.0.7");
	assert_true(lists_take_ban(lists, &ban));
	assert_string_equal(prefix_format(&ban.prefix, text), "2001:db8:0:1::/64");
	assert_true(lists_take_ban(lists, &ban) && ban.duration_ms == 3);
	assert_true(span_equal((struct span){ban.user, ban.user_length}, SPAN("ann")));
	assert_false(lists_take_ban(lists, &ban));

	for (unsigned i = 0; i < MESSAGE_MAX_BANS + 2; i++)
		assert_int_equal(lists_ban_address(lists, &ipv4, 1), i < MESSAGE_MAX_BANS);
	assert_int_equal(lists_dropped_bans(lists), 2);
}

#define BANS_PER_THREAD 20000

static void *ban_in_order(void *name)
{
	for (uint64_t number = 0; number < BANS_PER_THREAD; number++)
		while (!lists_ban_user(lists, span_of(name), number))
			sched_yield();
	return NULL;
}

static void bans_from_several_threads_arrive_once_and_in_order(void **state)
{
	static char names[][2] = {"0", "1", "2"};
	pthread_t threads[ARRAY_LENGTH(names)];
	uint64_t next[ARRAY_LENGTH(names)] = {0};
	struct ban ban;

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		pthread_create(&threads[i], NULL, ban_in_order, names[i]);
	for (size_t taken = 0; taken < ARRAY_LENGTH(names) * BANS_PER_THREAD; taken++) {
		while (!lists_take_ban(lists, &ban))
			sched_yield();
		assert_int_equal(ban.duration_ms, next[ban.user[0] - '0']++);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		pthread_join(threads[i], NULL);
	assert_false(lists_take_ban(lists, &ban));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_reservation_is_for_one_user_and_one_item),
		TEST(stock_is_unknown_until_given_unless_missing_means_sold_out),
		TEST(one_slot_s_sell_out_leaves_the_next_alone),
		TEST(a_full_stock_table_counts_new_keys_and_still_follows_old_ones),
		TEST(slots_follow_the_calendar),
		TEST(the_level_table_agrees_with_an_array),
		TEST(a_ban_names_a_user_an_address_or_a_whole_ipv6_network),
		TEST(bans_from_several_threads_arrive_once_and_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
