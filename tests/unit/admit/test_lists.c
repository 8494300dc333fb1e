#include <stdlib.h>

#include "unit/admit/fixture.h"

static struct lists *lists;

static void start_with_capacity(uint32_t capacity)
{
	lists = create_lists(capacity);
}

static int destroy_lists(void **state)
{
	(void)state;
	lists_destroy(lists);
	return 0;
}

static void blacklist(enum list_edit edit, const char *text)
{
	edit_prefix(lists, LIST_BLACKLIST, edit, text);
}

static bool is_sold_out(struct span item)
{
	return lists_sold_out(lists, lists_item_key(lists, item));
}

static bool blocked(const char *text)
{
	struct address address = address_of(text);

	const struct address *burst[] = {&address, &address};
	bool is_blocked = lists_blocks(lists, &address);

	assert_int_equal(lists_block_which(lists, burst, 2, false), is_blocked ? 3 : 0);
	assert_int_equal(lists_block_which(lists, burst, 2, true), is_blocked ? 3 : 0);
	return is_blocked;
}

static void the_allowlist_beats_the_blacklist(void **state)
{
	(void)state;
	start_with_capacity(16);
	assert_false(blocked("198.18.0.1"));
	blacklist(LIST_ADD, "198.18.0.0/16");
	blacklist(LIST_ADD, "198.18.1.1");
	edit_prefix(lists, LIST_ALLOWLIST, LIST_ADD, "198.18.0.7");
	edit_prefix(lists, LIST_ALLOWLIST, LIST_ADD, "198.18.1.0/24");
	assert_true(blocked("198.18.0.1"));
	assert_false(blocked("198.18.0.7"));
	assert_false(blocked("198.18.1.1"));
}

static void each_family_has_its_own_everything(void **state)
{
	(void)state;
	start_with_capacity(16);
	blacklist(LIST_ADD, "::/0");
	blacklist(LIST_ADD, "::/80");
	assert_true(blocked("2001:db8::1"));
	assert_false(blocked("198.18.0.1"));

	blacklist(LIST_REMOVE, "::/0");
	blacklist(LIST_ADD, "0.0.0.0/0");
	assert_false(blocked("2001:db8::1"));
	assert_true(blocked("0.0.0.0"));
	assert_true(blocked("255.255.255.255"));

	blacklist(LIST_ADD, "198.18.0.0/15");
	blacklist(LIST_REMOVE, "0.0.0.0/0");
	assert_true(blocked("198.19.255.255"));
	assert_false(blocked("198.20.0.0"));
}

static void a_snapshot_is_unseen_until_it_replaces_the_list(void **state)
{
	(void)state;
	start_with_capacity(16);
	blacklist(LIST_ADD, "198.18.0.1");
	blacklist(LIST_ADD, "198.18.1.0/24");
	for (int round = 0; round < 2; round++) {
		lists_clear_spare(lists, LIST_BLACKLIST);
		blacklist(LIST_ADD_TO_SPARE, "198.19.0.0/24");
		blacklist(LIST_ADD_TO_SPARE, "198.18.0.1");
		blacklist(LIST_REMOVE_FROM_SPARE, "198.18.0.1");
		assert_int_equal(blocked("198.18.0.1"), round == 0);
		assert_int_equal(blocked("198.19.0.1"), round == 1);
		lists_publish_spare(lists, LIST_BLACKLIST);
		assert_true(blocked("198.19.0.1"));
		assert_false(blocked("198.18.0.1"));
		assert_false(blocked("198.18.1.1"));
		assert_int_equal(lists_state(lists, LIST_BLACKLIST).entries, 1);
	}
}

static void edit_numbered(enum list_edit edit, uint32_t number)
{
	struct prefix host = {address_from_ipv4(htonl(number)), PREFIX_HOST_LENGTH};
	struct prefix subnet = {{.words = {htonl(0x20010db8), htonl(number)}}, 64};

	lists_edit_prefix(lists, LIST_BLACKLIST, edit, &host);
	lists_edit_prefix(lists, LIST_BLACKLIST, edit, &subnet);
	lists_edit_item(lists, LIST_SOLD_OUT, edit, (struct span){(char *)&number, sizeof(number)});
}

static void assert_numbered(uint32_t number, bool listed)
{
	struct address host = address_from_ipv4(htonl(number));
	struct address in_subnet = {.words = {htonl(0x20010db8), htonl(number), 1, 2}};

	assert_int_equal(lists_blocks(lists, &host), listed);
	assert_int_equal(lists_blocks(lists, &in_subnet), listed);
	assert_int_equal(is_sold_out((struct span){(char *)&number, sizeof(number)}), listed);
}

static void the_stated_capacity_fits_and_more_is_counted(void **state)
{
	const uint32_t capacity = 50000;

	(void)state;
	start_with_capacity(capacity);
	for (uint32_t i = 0; i < capacity + 3; i++)
		edit_numbered(LIST_ADD, i);
	edit_numbered(LIST_ADD, 0);
	for (uint32_t i = 0; i < capacity + 3; i++)
		assert_numbered(i, i < capacity);
	assert_int_equal(lists_state(lists, LIST_BLACKLIST).entries, 2 * capacity);
	assert_int_equal(lists_state(lists, LIST_BLACKLIST).rejected, 2 * 3);
	assert_int_equal(lists_state(lists, LIST_SOLD_OUT).rejected, 3);
}

static void a_full_list_loses_nothing_as_its_entries_turn_over(void **state)
{
	const uint32_t capacity = 16;

	(void)state;
	start_with_capacity(capacity);
	for (uint32_t i = 0; i < capacity; i++)
		edit_numbered(LIST_ADD, i);
	for (uint32_t oldest = 0; oldest < 3000; oldest++) {
		edit_numbered(LIST_REMOVE, oldest);
		edit_numbered(LIST_ADD, oldest + capacity);
		for (uint32_t i = oldest; i <= oldest + capacity; i++)
			assert_numbered(i, i > oldest);
	}
}

static void items_differ_in_any_byte_and_in_length(void **state)
{
	(void)state;
	start_with_capacity(16);
	for (size_t length = 1; length <= 40; length++) {
		char *bytes = calloc(length, 1);
		struct span item = {bytes, length};

		lists_edit_item(lists, LIST_SOLD_OUT, LIST_ADD, item);
		assert_true(is_sold_out(item));
		assert_false(is_sold_out(span_after(item, 1)));
		for (size_t i = 0; i < length; i++) {
			bytes[i] = (char)0x80;
			assert_false(is_sold_out(item));
			bytes[i] = 0;
		}
		lists_edit_item(lists, LIST_SOLD_OUT, LIST_REMOVE, item);
		assert_false(is_sold_out(item));
		free(bytes);
	}
}

/* The naive twin: a pool of prefixes, each listed or not, searched from end to end. */
#define TWIN_PREFIXES 200

struct twin {
	struct prefix prefixes[TWIN_PREFIXES];
	bool listed[TWIN_PREFIXES];
	unsigned seed;
};

/* Flips a few bits of one of two addresses, so that prefixes nest and touch. */
static struct address nearby_address(struct twin *twin)
{
	bool ipv4 = rand_r(&twin->seed) % 3 > 0;
	struct address address = address_of(ipv4 ? "198.18.77.133" : "2001:db8:5:6:7:8:9:a");

	for (int flips = rand_r(&twin->seed) % 4; flips > 0; flips--) {
		int bit = 127 - rand_r(&twin->seed) % (ipv4 ? 22 : 100);

		address.bytes[bit / 8] ^= 0x80 >> bit % 8;
	}
	return address;
}

static bool twin_covers(const struct twin *twin, const struct address *address)
{
	for (size_t i = 0; i < TWIN_PREFIXES; i++)
		if (twin->listed[i] && prefix_contains(&twin->prefixes[i], address))
			return true;
	return false;
}

static void twin_edit(struct twin *twin, size_t index, bool add)
{
	const struct prefix *prefix = &twin->prefixes[index];

	lists_edit_prefix(lists, LIST_BLACKLIST, add ? LIST_ADD : LIST_REMOVE, prefix);
	for (size_t i = 0; i < TWIN_PREFIXES; i++)
		if (twin->prefixes[i].length == prefix->length &&
		    address_equal(&twin->prefixes[i].address, &prefix->address))
			twin->listed[i] = add;
}

static void overlapping_prefixes_agree_with_a_naive_twin(void **state)
{
	struct twin twin = {.seed = 1};
	unsigned outcomes[2] = {0};

	(void)state;
	start_with_capacity(TWIN_PREFIXES);
	for (size_t i = 0; i < TWIN_PREFIXES; i++) {
		struct address address = nearby_address(&twin);
		uint8_t length = 128 - rand_r(&twin.seed) % (address_is_ipv4(&address) ? 20 : 96);

		twin.prefixes[i] = (struct prefix){address_masked(&address, length), length};
	}
	for (int step = 0; step < 20000; step++) {
		twin_edit(&twin, rand_r(&twin.seed) % TWIN_PREFIXES, rand_r(&twin.seed) % 12 == 0);

		struct address probes[8];
		const struct address *burst[8];
		uint64_t covered_ones = 0;

		for (int probe = 0; probe < 8; probe++) {
			probes[probe] = nearby_address(&twin);
			burst[probe] = &probes[probe];

			bool covered = twin_covers(&twin, burst[probe]);

			assert_int_equal(lists_blocks(lists, burst[probe]), covered);
			covered_ones |= (uint64_t)covered << probe;
			outcomes[covered]++;
		}
		assert_int_equal(lists_block_which(lists, burst, 8, step % 2), covered_ones);
	}
	assert_true(outcomes[false] > 10000 && outcomes[true] > 10000);
}

#define LISTS_TEST(name) cmocka_unit_test_teardown(name, destroy_lists)

int main(void)
{
	const struct CMUnitTest tests[] = {
		LISTS_TEST(the_allowlist_beats_the_blacklist),
		LISTS_TEST(each_family_has_its_own_everything),
		LISTS_TEST(a_snapshot_is_unseen_until_it_replaces_the_list),
		LISTS_TEST(the_stated_capacity_fits_and_more_is_counted),
		LISTS_TEST(a_full_list_loses_nothing_as_its_entries_turn_over),
		LISTS_TEST(items_differ_in_any_byte_and_in_length),
		LISTS_TEST(overlapping_prefixes_agree_with_a_naive_twin),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
