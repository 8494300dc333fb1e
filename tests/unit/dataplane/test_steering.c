#include "port/steering.h"
#include "unit/unit.h"

/* The key, flows and hashes of Microsoft's RSS verification suite, which NICs are tested against.
 */
#define KEY                                                                                \
	"\x6d\x5a\x56\xda\x25\x5b\x0e\xc2\x41\x67\x25\x3d\x43\xa3\x8f\xb0\xd0\xca\x2b\xcb" \
	"\xae\x7b\x30\xb4\x77\xcb\x2d\xa3\x80\x30\xf2\x0c\x6a\x42\xb7\x3b\xbe\xac\x01\xfa"

static void assert_hashes_to(const char *remote_text, const char *local_text, uint32_t hash)
{
	struct socket_address remote;
	struct socket_address local;

	assert_true(socket_address_parse(span_of(remote_text), &remote));
	assert_true(socket_address_parse(span_of(local_text), &local));
	struct flow flow = {remote.address, local.address, remote.port, local.port};

	for (uint16_t queues = 2; queues <= 64; queues++) {
		struct steering steering = {.key = KEY, .table_size = 512, .queues = queues};

		assert_int_equal(steering_queue(&steering, &flow), hash % 512 % queues);
	}
}

static void ipv4_flows_go_where_a_nic_puts_them(void **state)
{
	(void)state;
	assert_hashes_to("66.9.149.187:2794", "161.142.100.80:1766", 0x51ccc178);
	assert_hashes_to("199.92.111.2:14230", "65.69.140.83:4739", 0xc626b0ea);
}

static void ipv6_flows_go_where_a_nic_puts_them(void **state)
{
	(void)state;
	assert_hashes_to("[3ffe:2501:200:1fff::7]:2794", "[3ffe:2501:200:3::1]:1766", 0x40207d3d);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ipv4_flows_go_where_a_nic_puts_them),
		cmocka_unit_test(ipv6_flows_go_where_a_nic_puts_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
