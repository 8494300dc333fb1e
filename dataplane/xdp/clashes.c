#include "xdp/clashes.h"

#include <net/if.h>

#include "xdp/host.h"
#include "xdp/survey.h"

struct inquiry {
	const struct settings *settings;
	const struct policy *policy;
	struct ifaddrs *hosts;
	struct warnings *warnings;
};

/* The loopback and dummy interfaces hold addresses whose frames come by any other. */
static bool is_linkless(const struct ifaddrs *holder)
{
	return holder->ifa_flags & IFF_LOOPBACK ||
	       (holder->ifa_flags & (IFF_NOARP | IFF_POINTOPOINT)) == IFF_NOARP;
}

static void check_holder(const struct inquiry *inquiry, const struct address *address,
			 const struct port_settings *ports, unsigned port_count)
{
	const struct ifaddrs *first = survey_holder(inquiry->hosts, address);
	char text[ADDRESS_TEXT_BYTES];

	for (const struct ifaddrs *each = first; each;
	     each = survey_holder(each->ifa_next, address))
		for (unsigned i = 0; i < port_count; i++)
			if (is_linkless(each) || survey_rests_on(each->ifa_name, ports[i].device))
				return;
	if (first)
		warnings_add(
			inquiry->warnings,
			"%s is on %s, not %s, and frames that come by %s never reach Rushgate: "
			"check `device`",
			address_format(address, text), first->ifa_name, ports[0].device,
			first->ifa_name);
}

/* A lost address is not taken over: it may have moved to another machine. */
static void check_port(const struct inquiry *inquiry, const struct port_settings *port,
		       const struct gate_port *rules)
{
	char text[ADDRESS_TEXT_BYTES];

	for (unsigned i = 0; i < port->address_count; i++) {
		const struct address *address = &port->addresses[i].address;

		check_holder(inquiry, address, port, 1);
		if (rules->ownership[i] == GATE_HOSTS && !survey_holder(inquiry->hosts, address))
			warnings_add(
				inquiry->warnings,
				"the host no longer has %s, so nothing here answers ARP or NDP "
				"for it: give it back, or restart Rushgate to take it whole",
				address_format(address, text));
	}
}

static bool is_a_port_s(const struct settings *settings, const struct address *address)
{
	for (unsigned i = 0; i < settings->port_count; i++)
		if (port_settings_owns(&settings->ports[i], address))
			return true;
	return false;
}

static void check_bound(const struct inquiry *inquiry, const struct prefix *bound,
			const struct socket_address *taken, const char *whom, const char *setting)
{
	char text[ADDRESS_TEXT_BYTES];

	if (prefix_contains(bound, &taken->address) &&
	    survey_holder(inquiry->hosts, &taken->address))
		warnings_add(inquiry->warnings,
			     "a server of the host listens on %s, where %s reach Rushgate instead: "
			     "move that server, or change `%s`",
			     socket_address_format(taken, text), whom, setting);
}

static void check_host_server(void *context, const struct prefix *bound, uint16_t tcp_port)
{
	const struct inquiry *inquiry = context;
	const struct settings *settings = inquiry->settings;
	struct port_range sources = settings_source_ports(settings);

	for (unsigned i = 0; i < inquiry->policy->listener_count; i++)
		if (inquiry->policy->listeners[i].address.port == tcp_port)
			check_bound(inquiry, bound, &inquiry->policy->listeners[i].address,
				    "clients", "listen");
	if (tcp_port < sources.first || tcp_port > sources.last)
		return;
	for (unsigned port = 0; port < settings->port_count; port++) {
		for (unsigned i = 0; i < settings->ports[port].address_count; i++) {
			struct socket_address taken = {settings->ports[port].addresses[i].address,
						       tcp_port};

			check_bound(inquiry, bound, &taken,
				    "backends, gateways and trusted proxies",
				    "dataplane.source_ports");
		}
	}
}

/* Of the port's own route: a subnet's, or a default's. */
static unsigned route_length(const struct port_settings *port, const struct address *server)
{
	unsigned length = address_is_ipv4(server) ? PREFIX_IPV4_BASE : 0;

	for (unsigned i = 0; i < port->address_count; i++)
		if (prefix_contains(&port->addresses[i], server))
			length = MAX(length, port->addresses[i].length);
	return length;
}

/* A host's route that is no narrower than ours, like a management NIC's default, proves nothing. */
static void check_backend(const struct inquiry *inquiry, const struct address *server)
{
	struct host_route route = survey_route(server);
	char text[ADDRESS_TEXT_BYTES], interface[IF_NAMESIZE];
	struct next_hop hop;

	if (survey_holder(inquiry->hosts, server)) {
		warnings_add(inquiry->warnings, HOST_IS_SERVER_FORMAT,
			     address_format(server, text));
		return;
	}
	if (!settings_route(inquiry->settings, server, &hop))
		return;

	const struct port_settings *port = &inquiry->settings->ports[hop.port];
	if (route.length > route_length(port, server) &&
	    if_indextoname(route.interface_index, interface) &&
	    !survey_rests_on(interface, port->device))
		warnings_add(inquiry->warnings,
			     "the host reaches the server %s by %s, but Rushgate sends only by %s: "
			     "use a server on that link, or beyond its gateway",
			     address_format(server, text), interface, port->device);
}

void clashes_warn(const struct gate_port ports[GATE_MAX_PORTS], const struct settings *settings,
		  const struct policy *policy, struct warnings *warnings)
{
	struct inquiry inquiry = {.settings = settings, .policy = policy, .warnings = warnings};

	if (getifaddrs(&inquiry.hosts) != 0)
		return;
	for (unsigned i = 0; i < settings->port_count; i++)
		check_port(&inquiry, &settings->ports[i], &ports[i]);
	for (unsigned i = 0; i < policy->listener_count; i++)
		if (!is_a_port_s(settings, &policy->listeners[i].address.address))
			check_holder(&inquiry, &policy->listeners[i].address.address,
				     settings->ports, settings->port_count);
	survey_servers(check_host_server, &inquiry);
	for (unsigned i = 0; i < policy->server_count; i++)
		check_backend(&inquiry, &policy->servers[i].address);
	freeifaddrs(inquiry.hosts);
}
