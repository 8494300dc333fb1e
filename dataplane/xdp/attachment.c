#include "xdp/attachment.h"

#include <errno.h>
#include <glob.h>
#include <linux/ethtool.h>
#include <linux/if_link.h>
#include <net/ethernet.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "common/log.h"
#include "port/linux.h"

#define LEAST_MTU 1280

/* The kernel frees the queue of a dead process a moment after the process has gone. */
#define BIND_ATTEMPTS 300
#define BIND_PAUSE_US 10000

/*
 * A queue holds frames while its lcore is off the CPU, which on a virtual machine can be for 20 ms.
 * The fewer the queues, the more of the traffic each must hold.
 */
#define BUFFERS_PER_PORT 32768
#define MOST_BUFFERS_PER_QUEUE 16384
#define LEAST_BUFFERS_PER_QUEUE 4096

struct queue_counts {
	unsigned receiving;
	unsigned sending;
};

static unsigned count_in_sysfs(const char *interface, const char *direction)
{
	char pattern[64];
	glob_t found;

	snprintf(pattern, sizeof(pattern), "/sys/class/net/%s/queues/%s-*", interface, direction);
	if (glob(pattern, 0, NULL, &found) != 0)
		return 1;
	unsigned count = found.gl_pathc;
	globfree(&found);
	return count;
}

static struct queue_counts count_queues(const char *interface)
{
	struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};

	if (!linux_ask_ethtool(interface, &channels))
		return (struct queue_counts){count_in_sysfs(interface, "rx"),
					     count_in_sysfs(interface, "tx")};
	return (struct queue_counts){MAX(channels.combined_count + channels.rx_count, 1),
				     MAX(channels.combined_count + channels.tx_count, 1)};
}

static unsigned flags_of(const char *interface)
{
	struct ifreq request = {0};

	return linux_ask(interface, SIOCGIFFLAGS, &request) ? request.ifr_flags : 0;
}

static int mtu_of(const char *interface)
{
	struct ifreq request = {0};

	return linux_ask(interface, SIOCGIFMTU, &request) ? request.ifr_mtu : 0;
}

static bool is_veth(const char *interface)
{
	struct ethtool_drvinfo information = {.cmd = ETHTOOL_GDRVINFO};

	return linux_ask_ethtool(interface, &information) &&
	       strcmp(information.driver, "veth") == 0;
}

static bool strips_vlan_tags(const char *interface)
{
	struct ethtool_value flags = {.cmd = ETHTOOL_GFLAGS};

	return linux_ask_ethtool(interface, &flags) && flags.data & ETH_FLAG_RXVLAN;
}

static bool inspect_link(struct attachment *attachment, const struct port_settings *settings)
{
	const char *name = attachment->interface;
	struct ifreq request = {0};
	bool is_usable = false;

	attachment->index = if_nametoindex(name);
	if (!attachment->index || !linux_ask(name, SIOCGIFHWADDR, &request))
		log_error("there is no interface %s: set `device` to one that `ip link` lists",
			  name);
	else if (request.ifr_hwaddr.sa_family != ARPHRD_ETHER)
		log_error("%s is not an Ethernet interface: set `device` to one that is", name);
	else if (!(flags_of(name) & IFF_UP))
		log_error("interface %s is down: run `ip link set %s up`", name, name);
	else if (mtu_of(name) < LEAST_MTU)
		log_error("the MTU of %s is too small: run `ip link set %s mtu %d`, or more", name,
			  name, LEAST_MTU);
	else if (settings->vlan && strips_vlan_tags(name))
		log_error("%s hides VLAN tags from XDP: run `ethtool -K %s rxvlan off`, and for a "
			  "veth `ethtool -K PEER txvlan off`",
			  name, name);
	else
		is_usable = true;
	memcpy(attachment->traits.mac, request.ifr_hwaddr.sa_data, MAC_BYTES);
	return is_usable;
}

static unsigned buffers_for_each(unsigned queue_count)
{
	unsigned buffers = MOST_BUFFERS_PER_QUEUE;

	while (buffers > LEAST_BUFFERS_PER_QUEUE && buffers * queue_count > BUFFERS_PER_PORT)
		buffers /= 2;
	return buffers;
}

bool attachment_inspect(struct attachment *attachment, struct port_settings *settings)
{
	const char *name = settings->device;

	*attachment = (struct attachment){
		.interface = name,
		.mode = settings->xdp_mode,
		.link = -1,
		.multicast_socket = -1,
	};
	if (!inspect_link(attachment, settings))
		return false;

	struct queue_counts queues = count_queues(name);
	if (queues.receiving > GATE_MAX_QUEUES) {
		log_error(
			"%s has more than %d receive queues: lower their number with `ethtool -L`",
			name, GATE_MAX_QUEUES);
		return false;
	}
	attachment->queue_count = queues.receiving;
	attachment->buffers_per_queue = buffers_for_each(queues.receiving);
	attachment->sending_count = MIN(queues.sending, queues.receiving);
	attachment->mtu = settings->mtu = MIN(settings->mtu, mtu_of(name));
	/* A veth loses what XDP sends back, and tells nobody, unless its peer is set up for it. */
	attachment->kernel_answers_syns = settings->answer_syns == SYNS_AUTO
						  ? !is_veth(name)
						  : settings->answer_syns == SYNS_KERNEL;
	return true;
}

struct other_program {
	uint32_t id;      /* 0 if there is none */
	const char *mode; /* as `ip link` names it */
};

static struct other_program attached_program(const struct attachment *attachment)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, found);

	bpf_xdp_query((int)attachment->index, 0, &found);
	if (found.skb_prog_id)
		return (struct other_program){found.skb_prog_id, "xdpgeneric"};
	if (found.drv_prog_id)
		return (struct other_program){found.drv_prog_id, "xdpdrv"};
	return (struct other_program){found.hw_prog_id, "xdpoffload"};
}

bool attachment_is_free(const struct attachment *attachment)
{
	const char *name = attachment->interface;
	struct other_program other = attached_program(attachment);

	if (other.id)
		log_error("%s already has an XDP program (id %u), which Rushgate never replaces: "
			  "stop any other gateway or program that uses it, or remove it with "
			  "`ip link set %s %s off`",
			  name, other.id, name, other.mode);
	return !other.id;
}

static void explain_refusal(const struct attachment *attachment, int error)
{
	const char *name = attachment->interface;

	if (!attachment_is_free(attachment))
		return;
	if (attachment->mode == XDP_MODE_GENERIC)
		log_error(
			"cannot attach to %s (%s): look for the reason in `dmesg`, and for an XDP "
			"program on a bond or bridge that it belongs to",
			name, strerror(error));
	else if (mtu_of(name) > ETHERMTU)
		log_error("the MTU of %s, %d, is too large for native XDP: run `ip link set %s mtu "
			  "1500`, on both ends if it is a veth, or set `xdp_mode: generic`",
			  name, mtu_of(name), name);
	else if (error == ERANGE)
		log_error("the MTU of the peer of %s is too large for native XDP: run `ip link set "
			  "PEER mtu 1500`, or set `xdp_mode: generic`",
			  name);
	else
		log_error("%s refuses native XDP (%s): set `xdp_mode: generic`", name,
			  strerror(error));
}

static int create_link(struct attachment *attachment, const struct gate *gate, enum xdp_mode mode)
{
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .flags = mode == XDP_MODE_NATIVE ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE);

	attachment->mode = mode;
	attachment->link =
		bpf_link_create(gate->program, (int)attachment->index, BPF_XDP, &options);
	return attachment->link < 0 ? errno : 0;
}

/* A driver that has XDP and objects to the MTU is not a reason to fall back to a slower mode. */
static bool objects_to_mtu(const struct attachment *attachment, int error)
{
	return error == ERANGE || (error != EOPNOTSUPP && mtu_of(attachment->interface) > ETHERMTU);
}

static bool attach(struct attachment *attachment, const struct gate *gate)
{
	bool may_fall_back = attachment->mode == XDP_MODE_AUTO;
	int error =
		create_link(attachment, gate, may_fall_back ? XDP_MODE_NATIVE : attachment->mode);

	if (error && may_fall_back && !objects_to_mtu(attachment, error))
		error = create_link(attachment, gate, XDP_MODE_GENERIC);
	if (error)
		explain_refusal(attachment, error);
	return !error;
}

static struct queue *open_patiently(const struct attachment *attachment, unsigned number)
{
	for (unsigned attempt = 1;; attempt++) {
		struct queue *queue =
			queue_open(attachment->interface, number, attachment->buffers_per_queue,
				   attachment->mode == XDP_MODE_NATIVE);

		if (queue || errno != EBUSY || attempt == BIND_ATTEMPTS)
			return queue;
		usleep(BIND_PAUSE_US);
	}
}

static const char *remedy_for_socket(int error)
{
	switch (error) {
	case EBUSY:
		return "stop the other program that reads it through AF_XDP";
	case ENOBUFS:
		return "run as root, or with CAP_IPC_LOCK, or raise `ulimit -l`";
	case ENOMEM:
		return "add memory, or lower the number of queues with `ethtool -L`";
	case EAFNOSUPPORT:
		return "use a kernel with CONFIG_XDP_SOCKETS, and allow AF_XDP sockets";
	default:
		return "try `xdp_mode: generic`";
	}
}

bool attachment_open(struct attachment *attachment, const struct gate *gate, unsigned port)
{
	if (!attach(attachment, gate))
		return false;
	for (unsigned number = 0; number < attachment->queue_count; number++) {
		struct queue *queue = attachment->queues[number] =
			open_patiently(attachment, number);
		uint32_t key = port * GATE_MAX_QUEUES + number;

		if (!queue ||
		    bpf_map_update_elem(gate->sockets, &key, &queue->descriptor, 0) != 0) {
			log_error("cannot read queue %u of %s (%m): %s", number,
				  attachment->interface, remedy_for_socket(errno));
			return false;
		}
	}
	/* IPv6 neighbours ask for our address by multicast. */
	attachment->multicast_socket = linux_accept_multicast(attachment->interface);
	return true;
}

void attachment_close(struct attachment *attachment)
{
	if (attachment->link >= 0)
		close(attachment->link);
	if (attachment->multicast_socket >= 0)
		close(attachment->multicast_socket);
	for (unsigned number = 0; number < attachment->queue_count; number++)
		queue_close(attachment->queues[number]);
}

static const char *change_of(const struct attachment *attachment)
{
	const char *name = attachment->interface;
	struct ifreq request = {0};

	if (if_nametoindex(name) != attachment->index || !linux_ask(name, SIOCGIFHWADDR, &request))
		return "was removed or replaced";
	if (memcmp(request.ifr_hwaddr.sa_data, attachment->traits.mac, MAC_BYTES) != 0)
		return "has another MAC";
	if (!attached_program(attachment).id)
		return "has lost the XDP program";
	if (mtu_of(name) < attachment->mtu)
		return "has a smaller MTU";
	if (count_queues(name).receiving > attachment->queue_count)
		return "has gained receive queues";
	return NULL;
}

bool attachment_is_outdated(const struct attachment *attachment, char change[MESSAGE_PROBLEM_BYTES])
{
	const char *how = change_of(attachment);

	if (how)
		snprintf(change, MESSAGE_PROBLEM_BYTES, "%s %s", attachment->interface, how);
	return how != NULL;
}

void attachment_describe(const struct attachment *attachment, struct dataplane_state *state,
			 unsigned port)
{
	const char *name = attachment->interface;

	state->ports[port] = (struct port_state){
		.driver = "xdp",
		.queues = attachment->queue_count,
		.link_up = flags_of(name) & IFF_RUNNING,
		.xdp_mode = attachment->mode,
		.zero_copy = attachment->queues[0]->is_zero_copy,
		.kernel_answers_syns = attachment->kernel_answers_syns,
	};
	memcpy(state->ports[port].mac, attachment->traits.mac, MAC_BYTES);
}

uint64_t attachment_missed(const struct attachment *attachment)
{
	uint64_t total = 0;

	for (unsigned number = 0; number < attachment->queue_count; number++)
		total += queue_missed(attachment->queues[number]);
	return total;
}
