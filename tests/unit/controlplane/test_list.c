#include <stdlib.h>

#include "controlplane/config/syntax.h"
#include "controlplane/lists/change.h"
#include "unit/unit.h"

#define KEY_COUNT 64

static struct list list;
/* What a dataplane would hold, by the last byte of the address. */
static bool announced[256];

static void observe(void *context, const struct list *changed, struct span key, bool present)
{
	bool *held = &announced[key_prefix(key).address.bytes[15]];

	(void)context;
	(void)changed;
	assert_true(*held != present);
	*held = present;
}

static int set_up(void **state)
{
	(void)state;
	list_init(&list, LIST_BLACKLIST, &(struct table_sizes){0});
	list.observer = observe;
	memset(announced, 0, sizeof(announced));
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	list_release(&list);
	return 0;
}

/* Valid until the next call. */
static struct span host(uint32_t number)
{
	static struct prefix prefix;

	prefix = (struct prefix){address_from_ipv4(htonl(number)), PREFIX_HOST_LENGTH};
	return prefix_key(&prefix);
}

static const struct prefix *parsed(const char *text)
{
	static struct prefix prefix;

	assert_true(list_entry_parse(span_of(text), &prefix));
	return &prefix;
}

static void scan_nothing(enum origin origin)
{
	list_scan_begin(&list, origin);
	list_scan_end(&list, origin);
}

static void an_entry_stays_until_its_last_origin_lets_go(void **state)
{
	(void)state;
	list_add(&list, host(1), ORIGIN_SET);
	list_ban(&list, host(1), 100);
	list_add(&list, host(2), ORIGIN_SET);
	list_add(&list, host(2), ORIGIN_FILE);
	scan_nothing(ORIGIN_SET);
	assert_true(announced[1] && announced[2]);
	list_expire(&list, 100);
	assert_true(!announced[1] && announced[2]);
	assert_int_equal(list.count, 1);
}

static void many_bans_each_end_on_time(void **state)
{
	(void)state;
	list.observer = NULL;
	for (uint32_t number = 0; number < 600000; number++)
		list_ban(&list, host(number), 1 + number / 60000);
	for (int64_t now_ms = 0; now_ms <= 10; now_ms++) {
		list_expire(&list, now_ms);
		assert_int_equal(list.count, 600000 - 60000 * now_ms);
	}
}

static void a_sweep_in_steps_spares_what_is_added_meanwhile(void **state)
{
	uint32_t slot = 0;

	(void)state;
	for (uint32_t number = 1; number <= 4; number++)
		list_add(&list, host(number), ORIGIN_SET);
	list_scan_begin(&list, ORIGIN_SET);
	assert_false(list_scan_sweep(&list, ORIGIN_SET, &slot, 2));
	assert_int_equal(list.count, 2);
	list_scan_found(&list, ORIGIN_SET, host(4), 0);
	assert_true(list_scan_sweep(&list, ORIGIN_SET, &slot, 2));
	assert_true(list.count == 1 && announced[4]);
}

static void overlapping_bans_last_until_the_last_ends(void **state)
{
	(void)state;
	list_ban(&list, host(1), 200);
	list_ban(&list, host(1), 100);
	list_ban(&list, host(2), 150);
	list_expire(&list, 199);
	assert_true(announced[1] && !announced[2]);
	list_expire(&list, 200);
	assert_false(announced[1]);
}

static void a_scan_can_shorten_a_ban_but_takes_its_longest_spelling(void **state)
{
	(void)state;
	list_ban(&list, host(1), 900);
	list_scan_begin(&list, ORIGIN_BAN);
	list_scan_found(&list, ORIGIN_BAN, host(1), 300);
	list_scan_found(&list, ORIGIN_BAN, host(1), 100);
	list_scan_end(&list, ORIGIN_BAN);
	list_expire(&list, 299);
	assert_true(announced[1]);
	list_expire(&list, 300);
	assert_false(announced[1]);
}

static void a_scan_that_raced_with_an_addition_does_not_undo_it(void **state)
{
	(void)state;
	list_add(&list, host(1), ORIGIN_SET);
	list_pin(&list, host(1), ORIGIN_SET);
	scan_nothing(ORIGIN_SET);
	assert_true(announced[1]);

	list_scan_begin(&list, ORIGIN_SET);
	list_unpin(&list, host(1), ORIGIN_SET);
	list_scan_end(&list, ORIGIN_SET);
	assert_true(announced[1]);

	scan_nothing(ORIGIN_SET);
	assert_false(announced[1]);
}

static void a_scan_that_raced_with_a_removal_does_not_undo_it(void **state)
{
	(void)state;
	list_add(&list, host(1), ORIGIN_SET);
	list_scan_begin(&list, ORIGIN_SET);
	list_remove(&list, host(1), ORIGIN_SET);
	list_pin(&list, host(1), ORIGIN_SET);
	list_scan_found(&list, ORIGIN_SET, host(1), 0);
	list_unpin(&list, host(1), ORIGIN_SET);
	list_scan_end(&list, ORIGIN_SET);
	assert_false(announced[1]);
	assert_null(table_find(&list.table, host(1)));
}

static void a_cover_is_the_narrowest_entry_of_the_same_family(void **state)
{
	(void)state;
	list.observer = NULL;
	list_add(&list, prefix_key(parsed("::/0")), ORIGIN_SET);
	assert_null(list_find_cover(&list, parsed("198.18.0.7")));
	list_add(&list, prefix_key(parsed("0.0.0.0/0")), ORIGIN_SET);
	list_add(&list, prefix_key(parsed("198.18.0.99/24")), ORIGIN_FILE);
	assert_true(entry_has(list_find_cover(&list, parsed("198.18.0.7")), ORIGIN_FILE));
	assert_true(entry_has(list_find_cover(&list, parsed("198.18.0.0/23")), ORIGIN_SET));
}

static void two_million_addresses_take_forty_bytes_each_and_slots_are_reused(void **state)
{
	const uint32_t count = 2000000;

	(void)state;
	list_release(&list);
	list_init(&list, LIST_BLACKLIST, &(struct table_sizes){.blacklist_addresses = count});
	for (uint32_t i = 0; i < count; i++)
		list_add(&list, host(i), ORIGIN_SET);
	for (uint32_t i = 0; i < 1000; i++) {
		list_remove(&list, host(i * 1999), ORIGIN_SET);
		list_add(&list, host(count + i), ORIGIN_SET);
	}
	assert_int_equal(list.count, count);
	assert_int_equal(list.table.slot_count, count);
	assert_int_equal(list.table.entry_bytes, 40);
	assert_null(list_find(&list, host(1999)));
	assert_non_null(list_find(&list, host(2000)));
}

/* Redis as a plain array, with a scan of it under way and the CLI's changes on their way to it. */
struct world {
	bool redis[KEY_COUNT];
	unsigned cursor;
	unsigned queue[8], queued; /* a key, plus KEY_COUNT for an addition */
};

static void scan_step(struct world *world)
{
	if (world->cursor == 0)
		list_scan_begin(&list, ORIGIN_SET);
	if (world->redis[world->cursor])
		list_scan_found(&list, ORIGIN_SET, host(world->cursor), 0);
	world->cursor = (world->cursor + 1) % KEY_COUNT;
	if (world->cursor == 0)
		list_scan_end(&list, ORIGIN_SET);
}

static void confirm_oldest(struct world *world)
{
	world->redis[world->queue[0] % KEY_COUNT] = world->queue[0] >= KEY_COUNT;
	list_unpin(&list, host(world->queue[0] % KEY_COUNT), ORIGIN_SET);
	memmove(world->queue, world->queue + 1, --world->queued * sizeof(*world->queue));
}

static void no_order_of_scans_and_writes_undoes_a_command(void **state)
{
	unsigned short seed[3] = {1, 2, 3};
	bool wanted[KEY_COUNT] = {0};
	struct world world = {0};

	(void)state;
	for (int step = 0; step < 200000; step++) {
		long choice = nrand48(seed) % 400, edit = nrand48(seed) % (2L * KEY_COUNT);

		if (choice < 40 && world.queued < ARRAY_LENGTH(world.queue)) {
			wanted[edit % KEY_COUNT] = edit >= KEY_COUNT;
			if (edit >= KEY_COUNT)
				list_add(&list, host(edit % KEY_COUNT), ORIGIN_SET);
			else
				list_remove(&list, host(edit % KEY_COUNT), ORIGIN_SET);
			list_pin(&list, host(edit % KEY_COUNT), ORIGIN_SET);
			world.queue[world.queued++] = edit;
		} else if (choice < 80 && world.queued) {
			confirm_oldest(&world);
		} else if (choice == 80) {
			world.cursor = 0; /* an error ends the scan early */
		} else {
			scan_step(&world);
		}
		assert_memory_equal(announced, wanted, sizeof(wanted));
	}

	while (world.queued)
		confirm_oldest(&world);
	scan_nothing(ORIGIN_SET);
	assert_int_equal(list.count, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_entry_stays_until_its_last_origin_lets_go),
		TEST(many_bans_each_end_on_time),
		TEST(a_sweep_in_steps_spares_what_is_added_meanwhile),
		TEST(overlapping_bans_last_until_the_last_ends),
		TEST(a_scan_can_shorten_a_ban_but_takes_its_longest_spelling),
		TEST(a_scan_that_raced_with_an_addition_does_not_undo_it),
		TEST(a_scan_that_raced_with_a_removal_does_not_undo_it),
		TEST(a_cover_is_the_narrowest_entry_of_the_same_family),
		TEST(two_million_addresses_take_forty_bytes_each_and_slots_are_reused),
		TEST(no_order_of_scans_and_writes_undoes_a_command),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
