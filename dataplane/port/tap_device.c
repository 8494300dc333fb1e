#include "port/tap_device.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/log.h"
#include "port/linux.h"

#include <linux/if_tun.h>
#include <linux/ip.h>
#include <linux/rtnetlink.h>

#define TUN_PATH "/dev/net/tun"
/* Above what network managers give, so a subnet that the host reaches already stays where it is. */
#define ROUTE_METRIC 100000

/* Returns 0 or an errno. */
static int tell_kernel(const struct nlmsghdr *request)
{
	struct {
		struct nlmsghdr header;
		struct nlmsgerr outcome;
	} answer;
	int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

	if (kernel < 0)
		return errno;
	bool answered = send(kernel, request, request->nlmsg_len, 0) > 0 &&
			recv(kernel, &answer, sizeof(answer), 0) == sizeof(answer);
	int error = answered ? -answer.outcome.error : errno;
	close(kernel);
	return error;
}

/* One of net.ipv4.conf.INTERFACE. By netlink, since a service may not write in /proc/sys. */
static bool set_ipv4(const char *interface, unsigned short setting, uint32_t value)
{
	struct {
		struct nlmsghdr header;
		struct ifinfomsg message;
		struct rtattr families, family, settings, setting;
		uint32_t value;
	} request = {
		.header = {sizeof(request), RTM_SETLINK, NLM_F_REQUEST | NLM_F_ACK, 0, 0},
		.message.ifi_index = (int)if_nametoindex(interface),
		.families = {4 * sizeof(struct rtattr) + sizeof(uint32_t), IFLA_AF_SPEC},
		.family = {3 * sizeof(struct rtattr) + sizeof(uint32_t), AF_INET},
		.settings = {2 * sizeof(struct rtattr) + sizeof(uint32_t), IFLA_INET_CONF},
		.setting = {sizeof(struct rtattr) + sizeof(uint32_t), setting},
		.value = value,
	};

	errno = tell_kernel(&request.header);
	return errno == 0;
}

static bool bring_up(const struct port_settings *port, const uint8_t mac[MAC_BYTES])
{
	struct ifreq hardware = {.ifr_hwaddr.sa_family = ARPHRD_ETHER};
	const char *name = port->tap.name;

	memcpy(hardware.ifr_hwaddr.sa_data, mac, MAC_BYTES);
	/* The host must neither draw its other interfaces' traffic here, nor be a way into them. */
	return set_ipv4(name, IPV4_DEVCONF_ARP_IGNORE, 1) &&
	       set_ipv4(name, IPV4_DEVCONF_FORWARDING, 0) &&
	       linux_ask(name, SIOCSIFHWADDR, &hardware) &&
	       linux_ask(name, SIOCSIFMTU, &(struct ifreq){.ifr_mtu = port->mtu}) &&
	       linux_ask(name, SIOCSIFFLAGS, &(struct ifreq){.ifr_flags = IFF_UP | IFF_MULTICAST});
}

/* Returns 0 or an errno. */
static int add_address(const char *interface, const struct prefix *own)
{
	bool ipv4 = address_is_ipv4(&own->address);
	size_t bytes = ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	struct {
		struct nlmsghdr header;
		struct ifaddrmsg message;
		struct rtattr metric_attribute;
		uint32_t metric;
		struct rtattr address_attribute;
		uint8_t address[sizeof(struct in6_addr)];
	} request = {
		.header = {sizeof(request) - sizeof(request.address) + bytes, RTM_NEWADDR,
			   NLM_F_REQUEST | NLM_F_CREATE | NLM_F_ACK, 0, 0},
		.message = {.ifa_family = ipv4 ? AF_INET : AF_INET6,
			    .ifa_prefixlen = own->length - (ipv4 ? PREFIX_IPV4_BASE : 0),
			    .ifa_flags = IFA_F_NODAD,
			    .ifa_index = if_nametoindex(interface)},
		.metric_attribute = {RTA_LENGTH(sizeof(uint32_t)), IFA_RT_PRIORITY},
		.metric = ROUTE_METRIC,
		.address_attribute = {RTA_LENGTH(bytes), IFA_LOCAL},
	};

	memcpy(request.address, own->address.bytes + sizeof(own->address) - bytes, bytes);
	return tell_kernel(&request.header);
}

/* A host without IPv6 still has its use for the others. */
static void add_addresses(const struct tap_settings *tap)
{
	char text[ADDRESS_TEXT_BYTES];

	for (unsigned i = 0; i < tap->address_count; i++) {
		int error = add_address(tap->name, &tap->addresses[i]);

		if (error)
			log_warning(
				"the host refused %s for the tap %s (%s): %sleave it out of "
				"`tap.addresses`",
				prefix_format(&tap->addresses[i], text), tap->name, strerror(error),
				address_is_ipv4(&tap->addresses[i].address) ? ""
									    : "turn IPv6 on, or ");
	}
}

static bool refuse(const struct tap_settings *tap, int error)
{
	log_error("cannot make the tap %s (%s): %s", tap->name, strerror(error),
		  error == EBUSY ? "give `tap` a name that no interface has"
				 : "run as root, or with CAP_NET_ADMIN and access to " TUN_PATH);
	return false;
}

bool tap_device_is_possible(const struct tap_settings *tap)
{
	if (if_nametoindex(tap->name))
		return refuse(tap, EBUSY);
	if (access(TUN_PATH, R_OK | W_OK) != 0)
		return refuse(tap, errno);
	return linux_has_capabilities(CAPABILITY(NET_ADMIN)) || refuse(tap, EPERM);
}

int tap_device_open(const struct port_settings *port, const uint8_t mac[MAC_BYTES])
{
	struct ifreq request = {.ifr_flags = (short)(IFF_TAP | IFF_NO_PI | IFF_TUN_EXCL)};
	int device = open(TUN_PATH, O_RDWR | O_NONBLOCK | O_CLOEXEC);

	memcpy(request.ifr_name, port->tap.name, sizeof(request.ifr_name));
	if (device >= 0 && ioctl(device, TUNSETIFF, &request) == 0 && bring_up(port, mac)) {
		add_addresses(&port->tap);
		return device;
	}
	refuse(&port->tap, errno);
	if (device >= 0)
		close(device);
	return -1;
}

void tap_device_set_carrier(int device, bool is_up)
{
	ioctl(device, TUNSETCARRIER, &(int){is_up});
}
