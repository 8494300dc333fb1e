/* Whom the gate drops: those whom the engine's lists block, and never a friend. */
#include "harness/dice.h"
#include "rig.h"

static bool drops(const char *source)
{
	return gate_way(syn_from(network_address(source))) == DROPPED;
}

static void block(const char *prefix)
{
	rig_edit(LIST_BLACKLIST, LIST_ADD, prefix_of(prefix));
}

static void an_address_is_dropped_and_counted_until_its_entry_goes(void **state)
{
	static const char *const pairs[][2] = {{"198.19.0.7", "198.19.0.6"},
					       {"2001:db8:1::7", "2001:db8:1::6"}};

	(void)state;
	rig_start((struct rig_options){0});
	for (size_t i = 0; i < ARRAY_LENGTH(pairs); i++) {
		block(pairs[i][0]);
		assert_true(drops(pairs[i][0]));
		assert_false(drops(pairs[i][1]));
		rig_edit(LIST_BLACKLIST, LIST_REMOVE, prefix_of(pairs[i][0]));
		assert_int_equal(gate_way(syn_from(network_address(pairs[i][0]))), ANSWERED);
	}
	assert_int_equal(gate_counters().events[EVENT_KERNEL_DROPS], 2);
	assert_int_equal(gate_counters().drops[DROP_BLACKLISTED], 2);
}

static struct address with_bit_flipped(struct address address, unsigned bit)
{
	address.bytes[bit / 8] ^= 0x80 >> bit % 8;
	return address;
}

static void a_cidr_of_any_length_ends_at_its_edge(void **state)
{
	(void)state;
	rig_start((struct rig_options){0});
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		struct address inside = network_client(0x1234, is_ipv6);

		for (unsigned length = is_ipv6 ? 1 : PREFIX_IPV4_BASE + 1; length < 128; length++) {
			struct prefix cidr = {address_masked(&inside, length), length};

			/* Into an empty edition, where no wider CIDR has left its marks. */
			rig_clear_spare(LIST_BLACKLIST);
			rig_publish_spare(LIST_BLACKLIST);
			rig_edit(LIST_BLACKLIST, LIST_ADD, cidr);
			assert_int_equal(gate_way(syn_from(inside)), DROPPED);
			assert_int_equal(gate_way(syn_from(with_bit_flipped(inside, length))),
					 DROPPED);
			assert_int_not_equal(
				gate_way(syn_from(with_bit_flipped(inside, length - 1))), DROPPED);
			rig_edit(LIST_BLACKLIST, LIST_REMOVE, cidr);
			assert_int_equal(gate_way(syn_from(inside)), ANSWERED);
		}
	}
}

static void all_of_one_family_is_none_of_the_other(void **state)
{
	(void)state;
	rig_start((struct rig_options){0});
	block("::/0");
	assert_true(drops("2001:db8:1::1") && !drops("198.19.0.1"));
	rig_start((struct rig_options){0});
	block("0.0.0.0/0");
	assert_true(!drops("2001:db8:1::1") && drops("198.19.0.1"));
}

static void the_allowlist_beats_the_blacklist(void **state)
{
	(void)state;
	rig_start((struct rig_options){0});
	block("198.19.0.0/24");
	block("2001:db8:1::7");
	rig_edit(LIST_ALLOWLIST, LIST_ADD, prefix_of("198.19.0.7"));
	rig_edit(LIST_ALLOWLIST, LIST_ADD, prefix_of("2001:db8:1::/48"));
	assert_true(drops("198.19.0.8") && !drops("198.19.0.7") && !drops("2001:db8:1::7"));
	rig_edit(LIST_ALLOWLIST, LIST_REMOVE, prefix_of("2001:db8:1::/48"));
	assert_true(drops("2001:db8:1::7"));
}

static void backends_proxies_and_gateways_are_never_dropped(void **state)
{
	static const char *const friends[] = {SERVER_IPV4, SERVER_IPV6, PROXY_IPV4,
					      PROXY_IPV6,  ROUTER_IPV4, ROUTER_IPV6};

	(void)state;
	rig_start((struct rig_options){0});
	block("0.0.0.0/0");
	block("::/0");
	for (size_t i = 0; i < ARRAY_LENGTH(friends); i++) {
		struct packet packet = syn_from(network_address(friends[i]));

		block(friends[i]);
		assert_int_equal(gate_way(packet), TO_ENGINE);
		packet.tcp.destination_port = 61000;
		packet.tcp.flags = SYN | ACK;
		assert_int_equal(gate_way(packet), TO_ENGINE);
	}
	assert_true(drops("198.18.0.11") && drops("2001:db8::11"));
}

static void nothing_is_dropped_under_another_action(void **state)
{
	(void)state;
	rig_start((struct rig_options){.top_keys = "blacklist: {action: refuse},"});
	for (int is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		struct packet packet = syn_from(network_client(1, is_ipv6));
		struct wire_frame frame = frame_of(&packet);

		block(is_ipv6 ? "::/0" : "0.0.0.0/0");
		assert_int_equal(gate_run_beside_engine(&frame), ANSWERED);
		packet.tcp.flags = ACK;
		assert_int_equal(gate_way(packet), TO_ENGINE);
	}
}

/* The allowlist may be yet to come. */
static void nothing_is_dropped_or_answered_before_the_lists_are_complete(void **state)
{
	(void)state;
	rig_start((struct rig_options){.lists_are_incomplete = true});
	block("198.19.0.1");
	assert_int_equal(gate_way(syn_from(network_client(1, false))), TO_ENGINE);
	assert_int_equal(gate_way(syn_from(network_client(2, false))), TO_ENGINE);
	rig_enforce();
	assert_true(drops("198.19.0.1"));
}

static void a_snapshot_counts_only_once_published(void **state)
{
	(void)state;
	rig_start((struct rig_options){0});
	block("198.19.1.0/24");
	rig_clear_spare(LIST_BLACKLIST);
	rig_edit(LIST_BLACKLIST, LIST_ADD_TO_SPARE, prefix_of("198.19.2.1"));
	rig_edit(LIST_BLACKLIST, LIST_ADD_TO_SPARE, prefix_of("198.19.1.0/24"));
	rig_edit(LIST_BLACKLIST, LIST_REMOVE_FROM_SPARE, prefix_of("198.19.1.0/24"));
	assert_true(drops("198.19.1.1") && !drops("198.19.2.1"));
	rig_publish_spare(LIST_BLACKLIST);
	assert_true(!drops("198.19.1.1") && drops("198.19.2.1"));
	rig_clear_spare(LIST_BLACKLIST);
	rig_publish_spare(LIST_BLACKLIST);
	assert_true(!drops("198.19.1.1") && !drops("198.19.2.1"));
}

static void a_full_list_misses_nobody(void **state)
{
	(void)state;
	rig_start((struct rig_options){0});
	for (unsigned number = 0; number < 2000; number++) {
		rig_edit(LIST_BLACKLIST, LIST_ADD,
			 (struct prefix){network_client(4 * number, false), 128});
		rig_edit(LIST_BLACKLIST, LIST_ADD,
			 (struct prefix){network_client(4 * number + 2, false), 127});
	}
	for (unsigned number = 0; number < 8000; number++)
		assert_int_equal(gate_way(syn_from(network_client(number, false))),
				 number % 4 == 1 ? ANSWERED : DROPPED);
}

/* From few enough that entries overlap, and that removals find them. */
static struct prefix random_prefix(struct dice *dice)
{
	bool is_ipv6 = dice_roll(dice) % 2;
	struct address address = network_client(dice_roll(dice) % 256, is_ipv6);
	unsigned length = dice_roll(dice) % 2 ? 128 : (is_ipv6 ? 63 : 127) - dice_roll(dice) % 3;

	return (struct prefix){address_masked(&address, length), length};
}

static void edit_at_random(struct dice *dice)
{
	enum list_id list = dice_roll(dice) % 4 ? LIST_BLACKLIST : LIST_ALLOWLIST;
	unsigned lot = dice_roll(dice) % 200;

	if (lot == 0) {
		rig_publish_spare(list);
		rig_clear_spare(list);
	} else {
		rig_edit(list, (enum list_edit)(lot % 3), random_prefix(dice));
	}
}

static void after_any_edits_it_drops_whom_the_engine_blocks(void **state)
{
	struct dice dice = {1};
	unsigned dropped = 0;

	(void)state;
	rig_start((struct rig_options){0});
	for (unsigned step = 0; step < 20000; step++) {
		struct address client = network_client(dice_roll(&dice) % 256, step % 2);

		edit_at_random(&dice);

		bool is_blocked = lists_blocks(rig_engine_lists(), &client);
		assert_int_equal(gate_way(syn_from(client)), is_blocked ? DROPPED : ANSWERED);
		dropped += is_blocked;
	}
	assert_in_range(dropped, 2000, 18000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_address_is_dropped_and_counted_until_its_entry_goes),
		cmocka_unit_test(a_cidr_of_any_length_ends_at_its_edge),
		cmocka_unit_test(all_of_one_family_is_none_of_the_other),
		cmocka_unit_test(the_allowlist_beats_the_blacklist),
		cmocka_unit_test(backends_proxies_and_gateways_are_never_dropped),
		cmocka_unit_test(nothing_is_dropped_under_another_action),
		cmocka_unit_test(nothing_is_dropped_or_answered_before_the_lists_are_complete),
		cmocka_unit_test(a_snapshot_counts_only_once_published),
		cmocka_unit_test(a_full_list_misses_nobody),
		cmocka_unit_test(after_any_edits_it_drops_whom_the_engine_blocks),
	};

	return cmocka_run_group_tests(tests, rig_prepare, rig_finish);
}
