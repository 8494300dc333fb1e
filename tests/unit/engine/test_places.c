/* Promise 5: without the box's secret, nobody can aim flows or addresses at one slot. */
#include "proxy/roster.h"
#include "unit/unit.h"

struct places {
	uint64_t of_flow; /* in the table of connections, and in those of spent cookies */
	uint32_t of_address;
};

static struct places places_under(uint8_t secret)
{
	static struct counters counters;
	static struct network network = {.counters = &counters};
	static struct tcp_stack tcp;
	struct flow flow = {.remote = address_from_ipv4(htonl(0xc6130001)), .remote_port = 1000};
	struct hash_key key;
	struct roster roster;

	hash_key_init(&key, HASH_SIPHASH, (const uint8_t[HASH_SECRET_BYTES]){secret});
	assert_true(tcp_stack_init(&tcp, &network, &key, 4, 0));
	assert_true(roster_init(&roster, &tcp, &(struct table_sizes){.connections = 4}, &key));
	struct places places = {tcp_flow_hash(&tcp, &flow),
				roster_address_slot(&roster, &flow.remote)};

	roster_free(&roster);
	tcp_stack_free(&tcp);
	return places;
}

static void the_places_of_flows_and_addresses_follow_the_secret(void **state)
{
	struct places first = places_under(1), other = places_under(2);

	(void)state;
	assert_int_not_equal(first.of_flow, other.of_flow);
	assert_int_not_equal(first.of_address, other.of_address);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_places_of_flows_and_addresses_follow_the_secret),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
