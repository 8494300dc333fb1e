#include "port/device.h"

#include <glob.h>
#include <limits.h>
#include <linux/ethtool.h>
#include <linux/if_ether.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <rte_kvargs.h>
#include <rte_pci.h>

#include "common/log.h"
#include "port/linux.h"

static const struct {
	const char *prefix;
	uint64_t capabilities;
	const char *privilege;
} kinds[] = {
	[DEVICE_PCI] = {NULL, CAPABILITY(IPC_LOCK) | CAPABILITY(DAC_OVERRIDE),
			"CAP_IPC_LOCK and access to /dev/vfio"},
	[DEVICE_AF_XDP] = {"net_af_xdp",
			   CAPABILITY(NET_RAW) | CAPABILITY(NET_ADMIN) | CAPABILITY(SYS_ADMIN) |
				   CAPABILITY(IPC_LOCK),
			   "CAP_NET_RAW, CAP_NET_ADMIN, CAP_SYS_ADMIN and CAP_IPC_LOCK"},
	[DEVICE_AF_PACKET] = {"net_af_packet", CAPABILITY(NET_RAW), "CAP_NET_RAW"},
	[DEVICE_TAP] = {"net_tap", CAPABILITY(NET_ADMIN), "CAP_NET_ADMIN"},
	[DEVICE_OTHER_VIRTUAL] = {"", 0, NULL},
};

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Returns `name`, or NULL for a PCI device without a driver. */
static const char *driver_of(const char *device, char name[NAME_MAX])
{
	char path[PATH_MAX], target[PATH_MAX] = "";

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/driver", device);
	if (readlink(path, target, sizeof(target) - 1) <= 0)
		return NULL;
	snprintf(name, NAME_MAX, "%s", basename(target));
	return name;
}

static bool inspect_pci(struct device *device)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s", device->name);
	if (access(path, F_OK) != 0) {
		log_error("there is no PCI device %s: `lspci -D` lists them", device->name);
		return false;
	}
	const char *driver = driver_of(device->name, path) ?: "nothing";

	/* Without an IOMMU the device needs physical addresses, which only hugepages keep. */
	device->needs_hugepages = strstr(driver, "uio") != NULL;
	/* NVIDIA's cards are driven through their kernel driver. */
	if (device->needs_hugepages || strcmp(driver, "vfio-pci") == 0 ||
	    starts_with(driver, "mlx"))
		return true;
	log_error("PCI device %s is bound to %s: take it from the kernel with "
		  "`rushgate-prepare apply`, or `modprobe vfio-pci && dpdk-devbind.py --bind "
		  "vfio-pci %s`",
		  device->name, driver, device->name);
	return false;
}

static bool inspect_interface(struct device *device, const char *interface)
{
	struct ifreq request = {0};

	if (!interface) {
		log_error("device %s names no interface: write \"%s,iface=NAME\"", device->name,
			  device->name);
		return false;
	}
	snprintf(device->interface, sizeof(device->interface), "%s", interface);
	if (!linux_ask(interface, SIOCGIFFLAGS, &request)) {
		log_error("there is no interface %s: set iface= to one that `ip link` lists",
			  interface);
		return false;
	}
	if (!(request.ifr_flags & IFF_UP)) {
		log_error("interface %s is down: run `ip link set %s up`", interface, interface);
		return false;
	}
	return true;
}

static bool inspect_queues(struct device *device, const struct rte_kvargs *arguments)
{
	const char *key = device->kind == DEVICE_AF_XDP ? "queue_count" : "qpairs";
	const char *text = rte_kvargs_get(arguments, key);
	long count = text ? strtol(text, NULL, 10) : 1;

	if (count < 1 || count > SETTINGS_MAX_LCORES) {
		log_error("device %s: set %s to a number from 1 to %d", device->name, key,
			  SETTINGS_MAX_LCORES);
		return false;
	}
	device->fixed_queues = (uint16_t)count;
	return true;
}

static bool inspect_xdp(const struct device *device, const struct rte_kvargs *arguments)
{
	const char *budget = rte_kvargs_get(arguments, "busy_budget");
	struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};

	if (budget && strtol(budget, NULL, 10) == 0) {
		log_error("device %s: remove busy_budget=0, with which the driver blocks for a "
			  "second "
			  "at a time",
			  device->name);
		return false;
	}
	/* Whoever sets start_queue steers our traffic there by rules of their own. */
	if (rte_kvargs_get(arguments, "start_queue") ||
	    !linux_ask_ethtool(device->interface, &channels))
		return true;
	unsigned queues = channels.combined_count + channels.rx_count;
	if (queues <= device->fixed_queues)
		return true;
	log_error("interface %s receives on %u queues and %s would read only %u: run "
		  "`ethtool -L %s %s %u`, or raise queue_count",
		  device->interface, queues, device->name, device->fixed_queues, device->interface,
		  channels.combined_count ? "combined" : "rx", device->fixed_queues);
	return false;
}

static bool inspect_attachment(struct device *device)
{
	const char *comma = strchr(device->text, ',');
	struct rte_kvargs *arguments = rte_kvargs_parse(comma ? comma + 1 : "", NULL);

	if (!arguments) {
		log_error("device \"%s\" is malformed: write \"%s,iface=NAME\"", device->text,
			  device->name);
		return false;
	}
	bool usable = inspect_interface(device, rte_kvargs_get(arguments, "iface")) &&
		      inspect_queues(device, arguments) &&
		      (device->kind != DEVICE_AF_XDP || inspect_xdp(device, arguments));
	rte_kvargs_free(arguments);
	return usable;
}

bool device_inspect(struct device *device, const char *text)
{
	struct rte_pci_addr pci;

	*device = (struct device){.text = text};
	snprintf(device->name, sizeof(device->name), "%.*s", (int)strcspn(text, ","), text);
	if (rte_pci_addr_parse(device->name, &pci) == 0) {
		rte_pci_device_name(&pci, device->name, sizeof(device->name));
		return inspect_pci(device);
	}
	if (if_nametoindex(device->name) != 0) {
		log_error(
			"%s is a kernel interface, not a DPDK device: set `driver: xdp`, or write "
			"\"net_af_xdp0,iface=%s\"",
			device->name, device->name);
		return false;
	}
	device->kind = DEVICE_AF_XDP;
	while (!starts_with(text, kinds[device->kind].prefix))
		device->kind++;
	if (device->kind == DEVICE_AF_XDP || device->kind == DEVICE_AF_PACKET)
		return inspect_attachment(device);
	return true;
}

static void explain_xdp_failure(const struct device *device, const char *complaint)
{
	const char *interface = device->interface;
	struct ifreq request = {0};

	if (linux_ask(interface, SIOCGIFMTU, &request) && request.ifr_mtu > ETH_DATA_LEN)
		log_error("the MTU of %s, %d, is too large for af_xdp: run `ip link set %s mtu "
			  "1500`, "
			  "on both ends if it is a veth",
			  interface, request.ifr_mtu, interface);
	else if (strstr(complaint, "MTU"))
		log_error("the MTU of the peer of %s is too large for af_xdp: run "
			  "`ip link set PEER mtu 1500`",
			  interface);
	else
		log_error("cannot attach to %s (%s): check the device's arguments, stop any other "
			  "gateway on it, and remove another XDP program with "
			  "`ip link set %s xdp off`",
			  interface, complaint, interface);
}

static bool is_privileged(const struct device *device)
{
	if (linux_has_capabilities(kinds[device->kind].capabilities))
		return true;
	log_error("no privilege to open %s: run as root, or with %s", device->name,
		  kinds[device->kind].privilege);
	return false;
}

/* VFIO gives out a group only if no kernel driver has any device of it. */
static bool has_own_iommu_group(const struct device *device)
{
	char pattern[PATH_MAX], name[NAME_MAX];
	glob_t found = {0};
	bool is_own = true;

	snprintf(pattern, sizeof(pattern), "/sys/bus/pci/devices/%s/iommu_group/devices/*",
		 device->name);
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; is_own && i < found.gl_pathc; i++) {
		const char *other = basename(found.gl_pathv[i]);
		const char *driver = driver_of(other, name);

		is_own = !driver || strcmp(driver, "vfio-pci") == 0 ||
			 strcmp(driver, "pcieport") == 0 || strcmp(driver, "pci-stub") == 0;
		if (!is_own)
			log_error(
				"%s shares its IOMMU group with %s, which %s drives: bind that to "
				"vfio-pci too, or move the card to another slot",
				device->name, other, driver);
	}
	globfree(&found);
	return is_own;
}

bool device_is_within_reach(const struct device *device)
{
	char name[NAME_MAX];

	return is_privileged(device) &&
	       (strcmp(driver_of(device->name, name) ?: "", "vfio-pci") != 0 ||
		has_own_iommu_group(device));
}

void device_explain_failure(const struct device *device, const char *complaint)
{
	if (!device_is_within_reach(device))
		return;
	if (device->kind == DEVICE_AF_XDP)
		explain_xdp_failure(device, complaint);
	else if (device->kind == DEVICE_PCI)
		log_error(
			"cannot open PCI device %s (%s): check that the IOMMU is on, that no other "
			"program uses the device, and that its librte-net package is installed",
			device->name, complaint);
	else
		log_error("cannot open device \"%s\" (%s): give a PCI address, or a DPDK virtual "
			  "device "
			  "with its arguments, such as \"net_af_xdp0,iface=eth1\"",
			  device->text, complaint);
}
