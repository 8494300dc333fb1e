/* The `dataplane` and `ports` sections: this box's CPUs, memory and network. */
#include <net/if.h>
#include <sched.h>
#include <stdio.h>

#include "controlplane/config/sections.h"
#include "controlplane/config/tap.h"

#define DEFAULT_MTU 1500

static uint16_t last_allowed_cpu(void)
{
	uint16_t cpu = CPU_SETSIZE - 1;
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
		return 0;
	while (cpu > 0 && !CPU_ISSET(cpu, &allowed))
		cpu--;
	return cpu;
}

void settings_set_defaults(struct settings *settings)
{
	settings->lcore_cpus[0] = last_allowed_cpu();
	settings->lcore_count = 1;
#define X(name, preset, least, most) settings->tables.name = (preset);
	TABLE_SIZES(X)
#undef X
}

static void read_lcore(const struct value *value, void *target)
{
	struct settings *settings = target;

	if (settings->lcore_count == SETTINGS_MAX_LCORES)
		value_fail(value, "more than %d lcores; list fewer", SETTINGS_MAX_LCORES);
	settings->lcore_cpus[settings->lcore_count++] =
		(uint16_t)value_number(value, 0, CPU_SETSIZE - 1);
}

static void read_lcores(const struct value *value, void *target)
{
	struct settings *settings = target;

	settings->lcore_count = 0;
	value_each_of_some(value, read_lcore, settings);
}

static void read_hugepages(const struct value *value, void *field)
{
	*(enum hugepage_use *)field = value_boolean(value) ? HUGEPAGES_ALWAYS : HUGEPAGES_NEVER;
}

static void read_idle(const struct value *value, void *field)
{
	*(enum idle_mode *)field = value_choice(value, CHOICES("sleep", "spin"));
}

static void read_source_ports(const struct value *value, void *field)
{
	const char *text = value_text(value);
	unsigned first, last;
	int used = 0;

	if (sscanf(text, "%5u-%5u%n", &first, &last, &used) != 2 || text[used] ||
	    first < IPPORT_RESERVED || last > UINT16_MAX || first > last ||
	    last + 1 - first < SETTINGS_LEAST_SOURCE_PORTS)
		value_fail(value,
			   "\"%.80s\" is not a range of at least %d ports from %d up; write it "
			   "like 61000-65535",
			   text, SETTINGS_LEAST_SOURCE_PORTS, IPPORT_RESERVED);
	*(struct port_range *)field = (struct port_range){first, last};
}

static void read_test_cookie_key(const struct value *value, void *target)
{
	struct settings *settings = target;
	const char *text = value_text(value);
	size_t digits = 2 * sizeof(settings->test_cookie_key);

	if (strlen(text) != digits || strspn(text, "0123456789abcdefABCDEF") != digits)
		value_fail(value,
			   "\"%.80s\" is not %zu hexadecimal digits; give the key that the "
			   "recordings were made with",
			   text, digits);
	for (size_t i = 0; i < sizeof(settings->test_cookie_key); i++)
		sscanf(text + 2 * i, "%2hhx", &settings->test_cookie_key[i]);
	settings->has_test_cookie_key = true;
}

static const struct key table_keys[] = {
#define X(name, preset, low, high) \
	{#name, read_uint32, offsetof(struct table_sizes, name), .least = (low), .most = (high)},
	TABLE_SIZES(X)
#undef X
		{0},
};

const struct key dataplane_keys[] = {
	{"lcores", .read = read_lcores},
	{"hugepages", read_hugepages, .offset = offsetof(struct settings, hugepages)},
	{"idle", read_idle, .offset = offsetof(struct settings, idle)},
	{"source_ports", read_source_ports, .offset = offsetof(struct settings, source_ports)},
	{"test_cookie_key", .read = read_test_cookie_key},
	{"tables", read_section, offsetof(struct settings, tables), .keys = table_keys},
	{0},
};

static void read_driver(const struct value *value, void *unused)
{
	(void)unused;
	value->reader->config->settings.driver = value_choice(value, CHOICES("dpdk", "xdp"));
}

static void require_xdp(const struct value *value)
{
	if (value->reader->config->settings.driver != DRIVER_XDP)
		value_fail(value, "only an XDP port has this; remove it, or set `driver: xdp`");
}

static void read_xdp_mode(const struct value *value, void *field)
{
	require_xdp(value);
	*(enum xdp_mode *)field = value_choice(value, CHOICES("auto", "native", "generic"));
}

static void read_answer_syns(const struct value *value, void *field)
{
	require_xdp(value);
	*(enum syn_answerer *)field = value_choice(value, CHOICES("auto", "kernel", "engine"));
}

static void read_device(const struct value *value, void *target)
{
	const struct settings *settings = &value->reader->config->settings;
	struct port_settings *port = target;
	struct span device = span_of(value_text(value));

	if (settings->driver == DRIVER_XDP &&
	    (device.length == 0 || device.length >= IF_NAMESIZE || strpbrk(device.data, ":/ ")))
		value_fail(value,
			   "\"%.80s\" is not an interface's name; give one that `ip link` "
			   "lists, like eth0, or set `driver: dpdk`",
			   device.data);
	if (device.length == 0 || device.length >= sizeof(port->device))
		value_fail(value, "give a PCI address or a virtual device, in under %zu bytes",
			   sizeof(port->device));
	for (const struct port_settings *other = settings->ports; other < port; other++)
		if (span_equal(span_of(other->device), device))
			value_fail(value, "both ports name \"%s\"; give one port all its addresses",
				   device.data);
	span_put(port->device, device);
}

static void read_own_address(const struct value *value, void *target)
{
	const struct settings *settings = &value->reader->config->settings;
	struct port_settings *port = target;
	const char *text = value_text(value);
	struct prefix own;

	if (!strchr(text, '/') || !prefix_parse(span_of(text), &own))
		value_fail(value,
			   "\"%.80s\" is not an address with its subnet's length; write it "
			   "like 198.18.0.1/24 or \"2001:db8::1/64\"",
			   text);
	for (unsigned i = 0; i < settings->port_count; i++)
		if (port_settings_owns(&settings->ports[i], &own.address))
			value_fail(value, "%s is given twice; keep one", text);
	if (port->address_count == SETTINGS_MAX_PORT_ADDRESSES)
		value_fail(value, "a port has at most %d addresses; list fewer",
			   SETTINGS_MAX_PORT_ADDRESSES);
	port->addresses[port->address_count++] = own;
}

static void read_own_addresses(const struct value *value, void *port)
{
	value_each_of_some(value, read_own_address, port);
}

static bool is_on_link(const struct port_settings *port, const struct address *address)
{
	bool link_local = IN6_IS_ADDR_LINKLOCAL((const struct in6_addr *)address->bytes);

	for (unsigned i = 0; i < port->address_count; i++)
		if (prefix_contains(&port->addresses[i], address) ||
		    (link_local && !address_is_ipv4(&port->addresses[i].address)))
			return true;
	return false;
}

static void read_gateway(const struct value *value, void *target)
{
	struct port_settings *port = target;
	const char *text = value_text(value);
	struct address gateway;

	if (!address_parse(span_of(text), &gateway))
		value_fail(value, "\"%.80s\" is not an address; write it like 198.18.0.2", text);
	if (port_settings_owns(port, &gateway))
		value_fail(value, "%s is this port's own address; give the router's", text);
	if (!is_on_link(port, &gateway))
		value_fail(value,
			   "%s is in none of this port's subnets; correct it, or add an "
			   "address in its subnet",
			   text);
	for (unsigned i = 0; i < port->gateway_count; i++)
		if (address_is_ipv4(&port->gateways[i]) == address_is_ipv4(&gateway))
			value_fail(value,
				   "%s is a second gateway of its family; keep one for IPv4 "
				   "and one for IPv6",
				   text);
	port->gateways[port->gateway_count++] = gateway;
}

static void read_gateways(const struct value *value, void *port)
{
	value_each(value, read_gateway, port);
}

static const struct key port_keys[] = {
	{"driver", .read = read_driver},
	{"device", read_device, .required = "\"0000:3b:00.0\""},
	{"addresses", read_own_addresses, .required = "[198.18.0.1/24]"},
	{"gateways", .read = read_gateways},
	{"tap", .read = read_tap},
	{"vlan", read_uint16, offsetof(struct port_settings, vlan), .least = 1, .most = 4094},
	{"mtu", read_uint16, offsetof(struct port_settings, mtu), .least = 1280, .most = 1500},
	{"xdp_mode", read_xdp_mode, .offset = offsetof(struct port_settings, xdp_mode)},
	{"answer_syns", read_answer_syns, .offset = offsetof(struct port_settings, answer_syns)},
	{0},
};

static void read_port(const struct value *value, void *target)
{
	struct settings *settings = target;

	if (settings->port_count == SETTINGS_MAX_PORTS)
		value_fail(value, "a third port; give one, or an outside and an inside port");

	struct port_settings *port = &settings->ports[settings->port_count++];
	enum driver_kind earlier = settings->driver;

	port->mtu = DEFAULT_MTU;
	settings->driver = DRIVER_DPDK;
	value_read_mapping(value, port_keys, port);
	if (settings->port_count > 1 && settings->driver != earlier)
		value_fail(value,
			   "one port has `driver: xdp` and the other does not; give both the "
			   "same driver");
	if (settings->driver == DRIVER_XDP && settings->hugepages == HUGEPAGES_ALWAYS)
		value_fail(value, "`driver: xdp` uses no hugepages; remove `dataplane.hugepages`");
}

void read_ports(const struct value *value, void *settings)
{
	value_each_of_some(value, read_port, settings);
}
