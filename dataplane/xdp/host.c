#include "xdp/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "common/log.h"
#include "port/linux.h"
#include "xdp/survey.h"

#define LEAST_MAJOR 5
#define LEAST_MINOR 10

/* Above those that Linux gives out unless it is told otherwise. */
static const struct port_range shared_source_ports = {61000, UINT16_MAX};

static bool is_kernel_new_enough(void)
{
	unsigned major = 0, minor = 0;
	struct utsname system;

	uname(&system);
	sscanf(system.release, "%u.%u", &major, &minor);
	if (major > LEAST_MAJOR || (major == LEAST_MAJOR && minor >= LEAST_MINOR))
		return true;
	log_error(
		"`driver: xdp` needs Linux %d.%d or later, and this is %s: upgrade the kernel, or "
		"use `driver: dpdk` with the device \"net_af_packet0,iface=NAME\"",
		LEAST_MAJOR, LEAST_MINOR, system.release);
	return false;
}

static bool is_privileged(void)
{
	static const struct {
		const char *name;
		uint64_t own, wider;
	} needs[] = {
		{"CAP_NET_ADMIN", CAPABILITY(NET_ADMIN), CAPABILITY(NET_ADMIN)},
		{"CAP_NET_RAW", CAPABILITY(NET_RAW), CAPABILITY(NET_RAW)},
		{"CAP_BPF", CAPABILITY(BPF), CAPABILITY(SYS_ADMIN)},
		{"CAP_PERFMON", CAPABILITY(PERFMON), CAPABILITY(SYS_ADMIN)},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(needs); i++) {
		if (!linux_has_capabilities(needs[i].own) &&
		    !linux_has_capabilities(needs[i].wider)) {
			log_error("`driver: xdp` lacks %s: run as root, or with CAP_NET_ADMIN, "
				  "CAP_NET_RAW, CAP_BPF, CAP_PERFMON and CAP_IPC_LOCK",
				  needs[i].name);
			return false;
		}
	}
	return true;
}

bool host_can_run_xdp(void)
{
	return is_kernel_new_enough() && is_privileged();
}

/* On any interface: Linux accepts, and answers ARP for, each of its addresses on all of them. */
static bool host_has(const struct ifaddrs *addresses, const struct address *wanted)
{
	return survey_holder(addresses, wanted) != NULL;
}

/* The setting is a list like "8080,61000-65535". */
static void strike_reserved_ports(bool given_out[UINT16_MAX + 1])
{
	FILE *file = fopen("/proc/sys/net/ipv4/ip_local_reserved_ports", "re");
	unsigned first, last;

	if (!file)
		return;
	while (fscanf(file, "%u", &first) == 1) {
		if (fscanf(file, "-%u", &last) != 1)
			last = first;
		for (unsigned port = first; port <= MIN(last, UINT16_MAX); port++)
			given_out[port] = false;
		fgetc(file);
	}
	fclose(file);
}

/* The ports that the kernel picks from for the host's own connections, of both families. */
static void find_ephemeral_ports(bool given_out[UINT16_MAX + 1])
{
	FILE *file = fopen("/proc/sys/net/ipv4/ip_local_port_range", "re");
	unsigned first, last;

	if (!file)
		return;
	if (fscanf(file, "%u %u", &first, &last) == 2)
		for (unsigned port = first; port <= MIN(last, UINT16_MAX); port++)
			given_out[port] = true;
	fclose(file);
	strike_reserved_ports(given_out);
}

static bool is_left_to_us(struct port_range range, const char *setting,
			  char problem[MESSAGE_PROBLEM_BYTES])
{
	bool given_out[UINT16_MAX + 1] = {0};

	find_ephemeral_ports(given_out);
	if (!memchr(&given_out[range.first], true, range.last + 1 - range.first))
		return true;
	snprintf(problem, MESSAGE_PROBLEM_BYTES,
		 "the host may use ports %u-%u for its own connections, on an address that it "
		 "shares with Rushgate: add them to its reserved ones, as in `sysctl "
		 "net.ipv4.ip_local_reserved_ports=%u-%u`, or change `%s`",
		 range.first, range.last, range.first, range.last, setting);
	return false;
}

static bool mark_shared(struct gate_rules *rules, const struct settings *settings,
			const struct ifaddrs *hosts)
{
	bool any = false;

	for (unsigned port = 0; port < settings->port_count; port++) {
		for (unsigned i = 0; i < settings->ports[port].address_count; i++) {
			if (host_has(hosts, &settings->ports[port].addresses[i].address)) {
				rules->ports[port].ownership[i] = GATE_HOSTS;
				any = true;
			}
		}
	}
	return any;
}

static bool share(struct gate_rules *rules, struct settings *settings, const struct ifaddrs *hosts,
		  char problem[MESSAGE_PROBLEM_BYTES])
{
	if (!mark_shared(rules, settings, hosts))
		return true;
	if (!settings->source_ports.first)
		settings->source_ports = shared_source_ports;
	rules->first_source_port = settings->source_ports.first;
	rules->last_source_port = settings->source_ports.last;
	return is_left_to_us(settings->source_ports, "dataplane.source_ports", problem);
}

static bool list_addresses(struct ifaddrs **hosts, char problem[MESSAGE_PROBLEM_BYTES])
{
	if (getifaddrs(hosts) == 0)
		return true;
	snprintf(problem, MESSAGE_PROBLEM_BYTES,
		 "cannot list the host's addresses (%m): allow AF_NETLINK sockets");
	return false;
}

static bool leaves_listeners(const struct ifaddrs *hosts, const struct policy *policy,
			     char problem[MESSAGE_PROBLEM_BYTES])
{
	for (unsigned i = 0; i < policy->listener_count; i++) {
		const struct socket_address *listener = &policy->listeners[i].address;

		if (host_has(hosts, &listener->address) &&
		    !is_left_to_us((struct port_range){listener->port, listener->port}, "listen",
				   problem))
			return false;
	}
	return true;
}

static bool is_no_server(const struct ifaddrs *hosts, const struct policy *policy,
			 char problem[MESSAGE_PROBLEM_BYTES])
{
	char text[ADDRESS_TEXT_BYTES];

	for (unsigned i = 0; i < policy->server_count; i++) {
		if (host_has(hosts, &policy->servers[i].address)) {
			snprintf(problem, MESSAGE_PROBLEM_BYTES, HOST_IS_SERVER_FORMAT,
				 address_format(&policy->servers[i].address, text));
			return false;
		}
	}
	return true;
}

bool host_suits_policy(const struct policy *policy, char problem[MESSAGE_PROBLEM_BYTES])
{
	struct ifaddrs *hosts;

	if (!list_addresses(&hosts, problem))
		return false;

	bool suits =
		leaves_listeners(hosts, policy, problem) && is_no_server(hosts, policy, problem);
	freeifaddrs(hosts);
	return suits;
}

bool host_has_gained_address(const struct gate_port ports[GATE_MAX_PORTS],
			     const struct settings *settings, char change[MESSAGE_PROBLEM_BYTES])
{
	const struct address *gained = NULL;
	char text[ADDRESS_TEXT_BYTES];
	struct ifaddrs *hosts;

	if (getifaddrs(&hosts) != 0)
		return false;
	for (unsigned port = 0; port < settings->port_count; port++)
		for (unsigned i = 0; i < settings->ports[port].address_count; i++)
			if (ports[port].ownership[i] == GATE_OURS &&
			    host_has(hosts, &settings->ports[port].addresses[i].address))
				gained = &settings->ports[port].addresses[i].address;
	freeifaddrs(hosts);
	if (gained)
		snprintf(change, MESSAGE_PROBLEM_BYTES, "the host has gained %s",
			 address_format(gained, text));
	return gained != NULL;
}

bool host_share_addresses(struct gate_rules *rules, struct settings *settings,
			  const struct policy *policy)
{
	char problem[MESSAGE_PROBLEM_BYTES];
	struct ifaddrs *hosts;
	bool shared = host_suits_policy(policy, problem) && list_addresses(&hosts, problem);

	if (shared) {
		shared = share(rules, settings, hosts, problem);
		freeifaddrs(hosts);
	}
	if (!shared)
		log_error("%s", problem);
	return shared;
}
