/* Which server gets a request. */
#include <stdio.h>

#include "unit/pool/fixture.h"

#define KEYS 12000

static const char *next_servers(unsigned count)
{
	static char letters[32];

	for (unsigned i = 0; i < count; i++)
		letters[i] = (char)('a' + choose(0).server);
	letters[count] = '\0';
	return letters;
}

static uint64_t key_of(unsigned number)
{
	char text[16];

	return pools_hash((struct span){text, (size_t)snprintf(text, sizeof(text), "%u", number)});
}

/* The last byte of each key's server's address. */
static void map_keys(uint8_t hosts[KEYS])
{
	for (unsigned i = 0; i < KEYS; i++)
		hosts[i] =
			fixture.config->policy->servers[choose(key_of(i)).server].address.bytes[15];
}

static void assert_share(const uint8_t hosts[KEYS], uint8_t host, unsigned expected)
{
	unsigned count = 0;

	for (unsigned i = 0; i < KEYS; i++)
		count += hosts[i] == host;
	assert_in_range(count, expected - 200, expected + 200);
}

static void round_robin_passes_over_a_drained_server(void **state)
{
	(void)state;
	start("servers: [" A "," B "," C "]", "");
	assert_string_equal(next_servers(6), "abcabc");
	drain(1 << 1);
	assert_string_equal(next_servers(4), "acac");
	drain(0);
	assert_string_equal(next_servers(3), "abc");
	drain(7);
	assert_int_equal(choose(0).server, INDEX_GONE);
}

static void a_heavy_servers_turns_are_spread_out(void **state)
{
	(void)state;
	start("servers: [" WEIGHT(A, 3) "," WEIGHT(B, 2) "," C "]", "");
	assert_string_equal(next_servers(12), "abacbaabacba");
	drain(1 << 0);
	assert_string_equal(next_servers(6), "bcbbcb");
}

static void least_requests_fills_servers_by_weight_and_breaks_ties_in_turn(void **state)
{
	unsigned held[3] = {0};

	(void)state;
	start("balance: least_requests, servers: [" WEIGHT(A, 4) "," B "," C "]", "");
	assert_string_equal(next_servers(6), "abcabc");
	for (unsigned i = 0; i < 12; i++) {
		uint16_t server = choose(0).server;

		held[server]++;
		servers_add_in_flight(fixture.pools, server, 1);
	}
	assert_memory_equal(held, ((unsigned[]){8, 2, 2}), sizeof(held));
	servers_add_in_flight(fixture.pools, 2, -1);
	assert_string_equal(next_servers(3), "ccc");
}

static void hashing_agrees_whatever_the_secret_and_the_order_of_servers(void **state)
{
	uint8_t here[KEYS], there[KEYS];

	(void)state;
	start("balance: hash_user, servers: [" A "," B "," C "]", "");
	map_keys(here);
	start("balance: hash_user, servers: [" C "," A "," B "]", "");
	map_keys(there);
	assert_memory_equal(here, there, KEYS);
	for (uint8_t host = 10; host <= 12; host++)
		assert_share(here, host, KEYS / 3);
	/* Boxes of two versions serve together during an upgrade. */
	assert_memory_equal(here, ((uint8_t[]){11, 12, 12, 11, 12, 11, 11, 11, 12, 11, 10, 12}),
			    12);
}

static void losing_a_server_moves_only_its_keys_and_spreads_them(void **state)
{
	uint8_t before[KEYS], drained[KEYS], removed[KEYS];

	(void)state;
	start("balance: hash_item, servers: [" A "," B "," C "," D "]", "");
	map_keys(before);
	drain(1 << 1);
	map_keys(drained);
	reload("balance: hash_item, servers: [" A "," C "," D "]", "");
	map_keys(removed);
	assert_memory_equal(drained, removed, KEYS);
	for (unsigned i = 0; i < KEYS; i++)
		assert_true(before[i] == 11 || removed[i] == before[i]);
	assert_share(removed, 10, KEYS / 3);
	assert_share(removed, 12, KEYS / 3);
}

static void a_raised_weight_draws_its_share_of_keys_and_moves_no_others(void **state)
{
	uint8_t before[KEYS], after[KEYS];

	(void)state;
	start("balance: hash_ip, servers: [" A "," B "," C "]", "");
	map_keys(before);
	reload("balance: hash_ip, servers: [" WEIGHT(A, 4) "," B "," C "]", "");
	map_keys(after);
	for (unsigned i = 0; i < KEYS; i++)
		assert_true(after[i] == 10 || after[i] == before[i]);
	assert_share(after, 10, KEYS * 4 / 6);
	assert_share(after, 11, KEYS / 6);
}

static uint16_t choose_after(uint16_t first, uint16_t last, uint64_t key)
{
	return balance_choose(&fixture.balancer, fixture.pools,
			      &(struct balance_request){SHOP, first, last, key}, fixture.now_ns)
		.server;
}

static void a_key_whose_server_refuses_goes_where_it_would_without_it(void **state)
{
	(void)state;
	start("balance: hash_user, servers: [" A "," B "," C "," D "]", "");
	for (unsigned i = 0; i < 50; i++) {
		drain(0);
		uint16_t first = choose(key_of(i)).server;
		uint16_t second = choose_after(first, first, key_of(i));

		drain(1 << first);
		assert_int_equal(choose(key_of(i)).server, second);
	}
}

static void no_method_tries_a_server_twice_or_a_drained_one(void **state)
{
	static const char *const methods[] = {"round_robin", "least_requests", "hash_ip"};
	char keys[200];

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(methods); i++) {
		snprintf(keys, sizeof(keys), "balance: %s, servers: [" A "," B "," C "," D "]",
			 methods[i]);
		start(keys, "");
		drain(1 << 2);

		uint16_t first = choose(7).server;
		unsigned tried = 0;
		for (uint16_t at = first; at != INDEX_GONE; at = choose_after(first, at, 7)) {
			assert_false(tried >> at & 1);
			tried |= 1u << at;
		}
		assert_int_equal(tried, 0xb);
	}
}

static void an_absent_key_is_the_clients_address_or_its_ipv6_network(void **state)
{
	struct address one, neighbour, other;

	(void)state;
	address_parse(SPAN("2001:db8:0:1::1"), &one);
	address_parse(SPAN("2001:db8:0:1::2"), &neighbour);
	address_parse(SPAN("2001:db8:0:2::1"), &other);

	uint64_t key = balance_key(BALANCE_HASH_IP, &one, 5, 7);
	assert_int_equal(balance_key(BALANCE_HASH_IP, &neighbour, 0, 0), key);
	assert_int_not_equal(balance_key(BALANCE_HASH_IP, &other, 5, 7), key);
	assert_int_equal(balance_key(BALANCE_HASH_USER, &one, 0, 7), key);
	assert_int_equal(balance_key(BALANCE_HASH_ITEM, &one, 5, 0), key);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(round_robin_passes_over_a_drained_server),
		TEST(a_heavy_servers_turns_are_spread_out),
		TEST(least_requests_fills_servers_by_weight_and_breaks_ties_in_turn),
		TEST(hashing_agrees_whatever_the_secret_and_the_order_of_servers),
		TEST(losing_a_server_moves_only_its_keys_and_spreads_them),
		TEST(a_raised_weight_draws_its_share_of_keys_and_moves_no_others),
		TEST(a_key_whose_server_refuses_goes_where_it_would_without_it),
		TEST(no_method_tries_a_server_twice_or_a_drained_one),
		TEST(an_absent_key_is_the_clients_address_or_its_ipv6_network),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
