#include <stdio.h>

#include "common/settings.h"
#include "unit/unit.h"

static void add_address(struct port_settings *port, const char *text)
{
	assert_true(prefix_parse(span_of(text), &port->addresses[port->address_count++]));
}

static void add_gateway(struct port_settings *port, const char *text)
{
	assert_true(address_parse(span_of(text), &port->gateways[port->gateway_count++]));
}

static struct settings two_ports(void)
{
	struct settings settings = {.port_count = 2};

	add_address(&settings.ports[0], "198.19.0.1/24");
	add_address(&settings.ports[0], "198.18.0.1/16");
	add_address(&settings.ports[0], "198.18.0.9/16");
	add_gateway(&settings.ports[0], "198.18.0.2");
	add_address(&settings.ports[1], "198.18.5.1/24");
	add_address(&settings.ports[1], "2001:db8::1/64");
	add_gateway(&settings.ports[1], "fe80::2");
	return settings;
}

static const char *route_to(const struct settings *settings, const char *text)
{
	static char description[3 * ADDRESS_TEXT_BYTES];
	char source[ADDRESS_TEXT_BYTES], neighbour[ADDRESS_TEXT_BYTES];
	struct address destination;
	struct next_hop hop;

	assert_true(address_parse(span_of(text), &destination));
	if (!settings_route(settings, &destination, &hop))
		return "none";
	snprintf(description, sizeof(description), "port %u from %s via %s", hop.port,
		 address_format(&hop.source, source), address_format(&hop.neighbour, neighbour));
	return description;
}

static void the_longest_subnet_wins_and_then_the_first_address(void **state)
{
	struct settings settings = two_ports();

	(void)state;
	assert_string_equal(route_to(&settings, "198.18.5.7"),
			    "port 1 from 198.18.5.1 via 198.18.5.7");
	assert_string_equal(route_to(&settings, "198.18.6.7"),
			    "port 0 from 198.18.0.1 via 198.18.6.7");
}

static void other_addresses_go_to_the_gateway_of_their_family(void **state)
{
	struct settings settings = two_ports();

	(void)state;
	assert_string_equal(route_to(&settings, "198.19.9.9"),
			    "port 0 from 198.18.0.1 via 198.18.0.2");
	assert_string_equal(route_to(&settings, "2001:db8:1::9"),
			    "port 1 from 2001:db8::1 via fe80::2");
	settings.ports[1].gateway_count = 0;
	assert_string_equal(route_to(&settings, "2001:db8:1::9"), "none");
}

static void a_port_owns_its_addresses_but_not_their_subnets(void **state)
{
	struct settings settings = two_ports();
	struct port_settings *port = &settings.ports[0];

	(void)state;
	assert_true(port_settings_owns(port, &port->addresses[2].address));
	assert_false(port_settings_owns(port, &port->gateways[0]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_longest_subnet_wins_and_then_the_first_address),
		cmocka_unit_test(other_addresses_go_to_the_gateway_of_their_family),
		cmocka_unit_test(a_port_owns_its_addresses_but_not_their_subnets),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
