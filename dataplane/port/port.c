#include "port/port.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <rte_ethdev.h>

#include "common/log.h"
#include "port/eal.h"
#include "port/ferry.h"
#include "port/linux.h"
#include "port/mesh.h"
#include "port/pool.h"

#define DESCRIPTORS 2048
/* Receive ring, transmit ring, and what AF_XDP has sent and not yet given back. */
#define BUFFERS_PER_QUEUE (3 * DESCRIPTORS)
#define DRIVER_BYTES ((size_t)32 << 20)

#define XDP_BIND_ATTEMPTS 10
#define XDP_BIND_PAUSE_US 100000

static unsigned buffers_needed(unsigned queues, unsigned lcores, bool has_tap)
{
	return queues * BUFFERS_PER_QUEUE + lcores * POOL_BUFFERS_PER_LCORE +
	       mesh_capacity(lcores) + (has_tap ? ferry_capacity(lcores) : 0);
}

static bool wants_rss(const struct port *port, const struct rte_eth_dev_info *info, unsigned lcores)
{
	return !port->device.fixed_queues && lcores > 1 && info->max_rx_queues > 1 &&
	       info->max_tx_queues > 1 && steering_is_offered(info);
}

static bool configure(struct port *port, unsigned lcores)
{
	/* Whatever is not asked for stays off: VLAN stripping, scattered and merged frames. */
	struct rte_eth_conf configuration = {0};
	struct rte_eth_dev_info info;

	if (rte_eth_dev_info_get(port->id, &info) != 0)
		return false;
	port->queues = MAX(port->device.fixed_queues, 1);
	port->has_rss = wants_rss(port, &info, lcores);
	if (port->has_rss) {
		port->queues = MIN(lcores, MIN(info.max_rx_queues, info.max_tx_queues));
		steering_plan(&port->steering, &info, port->queues, &configuration);
	}

	configuration.rxmode.offloads = info.rx_offload_capa & (RTE_ETH_RX_OFFLOAD_IPV4_CKSUM |
								RTE_ETH_RX_OFFLOAD_TCP_CKSUM);
	configuration.txmode.offloads = info.tx_offload_capa & (RTE_ETH_TX_OFFLOAD_IPV4_CKSUM |
								RTE_ETH_TX_OFFLOAD_TCP_CKSUM |
								RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE);
	port->traits.checksum_offload = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_TCP_CKSUM;
	port->offloads_ipv4_checksum = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM;
	return rte_eth_dev_configure(port->id, port->queues, port->queues, &configuration) == 0;
}

/* The kernel frees the AF_XDP queue of a dead process a moment after the process has gone. */
static bool set_up_receiving(const struct port *port, uint16_t queue, uint16_t descriptors)
{
	unsigned attempts = port->device.kind == DEVICE_AF_XDP ? XDP_BIND_ATTEMPTS : 1;

	while (rte_eth_rx_queue_setup(port->id, queue, descriptors, port->pool->socket_id, NULL,
				      port->pool) != 0) {
		if (--attempts == 0)
			return false;
		usleep(XDP_BIND_PAUSE_US);
	}
	return true;
}

static bool set_up_queues(const struct port *port)
{
	uint16_t receive = DESCRIPTORS;
	uint16_t transmit = DESCRIPTORS;

	if (rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &receive, &transmit) != 0)
		return false;
	for (uint16_t queue = 0; queue < port->queues; queue++)
		if (!set_up_receiving(port, queue, receive) ||
		    rte_eth_tx_queue_setup(port->id, queue, transmit, port->pool->socket_id,
					   NULL) != 0)
			return false;
	return true;
}

/* IPv6 neighbours ask for our address by multicast. */
static void accept_multicast(struct port *port)
{
	port->multicast_socket = -1;
	if (port->device.interface[0])
		port->multicast_socket = linux_accept_multicast(port->device.interface);
	else if (rte_eth_allmulticast_enable(port->id) != 0)
		rte_eth_promiscuous_enable(port->id);
}

enum outcome {
	OPENED,
	DEVICE_FAILED,
	MEMORY_SHORT,
};

static enum outcome start(struct port *port, unsigned lcores)
{
	struct rte_ether_addr mac;

	if (!eal_probe(&port->device, &port->id) || !configure(port, lcores))
		return DEVICE_FAILED;
	port->pool = pool_create(&port->device, port->id,
				 buffers_needed(port->queues, lcores, port->has_tap));
	if (!port->pool)
		return MEMORY_SHORT;
	if (!set_up_queues(port) || rte_eth_dev_start(port->id) != 0 ||
	    rte_eth_macaddr_get(port->id, &mac) != 0)
		return DEVICE_FAILED;
	memcpy(port->traits.mac, mac.addr_bytes, MAC_BYTES);
	port->traits.steers_flows = port->has_rss && steering_install(&port->steering, port->id) &&
				    port->queues == lcores;
	accept_multicast(port);
	return OPENED;
}

/* A port that fails is not closed: af_xdp would detach the XDP program of whoever has it. */
static bool open_port(struct port *port, unsigned lcores)
{
	eal_mute();
	enum outcome outcome = start(port, lcores);
	const char *complaint = eal_unmute();

	if (outcome == DEVICE_FAILED)
		device_explain_failure(&port->device, complaint);
	if (outcome == MEMORY_SHORT)
		log_error("no memory for the frame buffers of %s (%s): add hugepages on its NUMA "
			  "node, "
			  "or use fewer lcores",
			  port->device.name, complaint);
	return outcome == OPENED;
}

size_t ports_bytes(const struct settings *settings, const struct device *devices)
{
	unsigned lcores = settings->lcore_count;
	size_t bytes = DRIVER_BYTES;

	for (unsigned i = 0; i < settings->port_count; i++)
		bytes += pool_bytes(buffers_needed(devices[i].fixed_queues ?: lcores, lcores,
						   settings->ports[i].tap.name[0]));
	return bytes;
}

bool ports_open(struct ports *ports, const struct settings *settings)
{
	struct device devices[SETTINGS_MAX_PORTS];
	unsigned lcores = settings->lcore_count;

	for (unsigned i = 0; i < settings->port_count; i++) {
		if (!device_inspect(&devices[i], settings->ports[i].device))
			return false;
		if (i > 0 && strcmp(devices[i].name, devices[0].name) == 0) {
			log_error("both ports are named %s: give each its own device, such as "
				  "net_af_xdp0 and net_af_xdp1",
				  devices[i].name);
			return false;
		}
	}
	if (!eal_start(devices, settings->port_count, settings->hugepages,
		       ports_bytes(settings, devices)))
		return false;
	for (; ports->count < settings->port_count; ports->count++) {
		struct port *port = &ports->each[ports->count];

		*port = (struct port){.device = devices[ports->count],
				      .has_tap = settings->ports[ports->count].tap.name[0]};
		if (!open_port(port, lcores))
			return false;
	}
	return true;
}

void ports_close(struct ports *ports)
{
	while (ports->count > 0) {
		const struct port *port = &ports->each[--ports->count];

		eal_mute();
		rte_eth_dev_stop(port->id);
		rte_eth_dev_close(port->id);
		eal_unmute();
		if (port->multicast_socket >= 0)
			close(port->multicast_socket);
	}
}

/* The drivers for kernel interfaces always say that there is one. */
static bool has_link(const struct port *port)
{
	struct ifreq request = {0};
	struct rte_eth_link link;

	if (port->device.interface[0])
		return linux_ask(port->device.interface, SIOCGIFFLAGS, &request) &&
		       request.ifr_flags & IFF_RUNNING;
	return rte_eth_link_get_nowait(port->id, &link) == 0 && link.link_status;
}

struct port_state port_describe(const struct port *port)
{
	struct port_state state = {
		.queues = port->queues,
		.link_up = has_link(port),
		.rss = port->has_rss,
		.checksum_offload = port->traits.checksum_offload,
	};
	struct rte_eth_dev_info info;

	memcpy(state.mac, port->traits.mac, MAC_BYTES);
	if (rte_eth_dev_info_get(port->id, &info) == 0)
		snprintf(state.driver, sizeof(state.driver), "%s", info.driver_name);
	return state;
}

uint64_t port_missed(const struct port *port)
{
	struct rte_eth_stats stats;

	return rte_eth_stats_get(port->id, &stats) == 0 ? stats.imissed + stats.ierrors : 0;
}
