#include "port/ferry.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/log.h"
#include "common/memory.h"
#include "net/wire.h"
#include "port/buffers.h"
#include "port/carry.h"
#include "port/mesh.h"
#include "port/tap_device.h"

#include <rte_net.h>

#define BURST 32
/* Lcores wake no one, so the rings are looked at this often. */
#define REST_MS 1
/* Together the kinds of sender, on both ports, cannot fill a ring in one go. */
#define MOST_AT_ONCE (FERRY_RING_SLOTS / 8)
#define MACS_BYTES offsetof(struct ethernet_header, type)

/* A token bucket that lcores share, as GCRA. A flood only reads it. */
struct allowance {
	_Alignas(CACHE_LINE_BYTES) _Atomic uint64_t full_at_ns;
	uint64_t interval_ns;
	uint64_t depth_ns;
};

struct ferry {
	struct allowance allowances[SETTINGS_MAX_PORTS][SENDER_KIND_COUNT];
	const struct ports *ports;
	const struct settings *settings;
	struct rte_ring *to_host[SETTINGS_MAX_LCORES];
	struct rte_ring *from_host;
	struct pollfd taps[SETTINGS_MAX_PORTS]; /* -1 for a port without one */
	uint64_t frames_from_host;
	pthread_t thread;
	atomic_bool is_running;
};

static bool spend(struct allowance *allowance, uint64_t now_ns)
{
	uint64_t full_at_ns = atomic_load_explicit(&allowance->full_at_ns, memory_order_relaxed);

	while (full_at_ns + allowance->interval_ns <= now_ns + allowance->depth_ns)
		if (atomic_compare_exchange_weak(&allowance->full_at_ns, &full_at_ns,
						 MAX(full_at_ns, now_ns) + allowance->interval_ns))
			return true;
	return false;
}

bool ferry_to_host(struct ferry *ferry, uint8_t lcore, const struct frame *frame,
		   enum sender_kind sender, uint64_t now_ns)
{
	struct rte_ring *ring = ferry->to_host[lcore];

	/* A host that is behind has its last room kept for the nearest senders. */
	if (!spend(&ferry->allowances[frame->port][sender], now_ns) ||
	    rte_ring_free_count(ring) <= sender * MOST_AT_ONCE)
		return false;

	struct rte_mbuf *copy = buffer_allocate(ferry->ports->each[frame->port].pool);
	if (!copy)
		return false;
	memcpy(rte_pktmbuf_append(copy, frame->length), frame->data, frame->length);
	copy->port = frame->port;
	copy->hash.usr = frame->checksum_verified;
	return buffers_enqueue(ring, &copy, 1, NULL) == 1;
}

/* The tap stands for the port's VLAN, so the host sees no tag. */
static void remove_tag(struct rte_mbuf *buffer)
{
	struct ethernet_header *ethernet = rte_pktmbuf_mtod(buffer, void *);

	if (ethernet->type == htons(ETHER_VLAN))
		memmove(rte_pktmbuf_adj(buffer, sizeof(struct vlan_tag)), ethernet, MACS_BYTES);
}

static void add_tag(struct rte_mbuf *buffer, uint16_t vlan)
{
	const void *macs = rte_pktmbuf_mtod(buffer, void *);
	struct ethernet_header *ethernet =
		memmove(rte_pktmbuf_prepend(buffer, sizeof(struct vlan_tag)), macs, MACS_BYTES);

	ethernet->type = htons(ETHER_VLAN);
	((struct vlan_tag *)(ethernet + 1))->priority_and_id = htons(vlan);
}

/* A hypervisor vouches for a frame whose checksum it never finished, but a tap cannot say so. */
static void finish_checksum(struct rte_mbuf *buffer)
{
	struct rte_net_hdr_lens lengths = {0};
	uint32_t type = rte_net_get_ptype(
		buffer, &lengths, RTE_PTYPE_L2_MASK | RTE_PTYPE_L3_MASK | RTE_PTYPE_L4_MASK);
	bool is_tcp = (type & RTE_PTYPE_L4_MASK) == RTE_PTYPE_L4_TCP;
	size_t field = is_tcp ? offsetof(struct tcp_header, checksum)
			      : offsetof(struct rte_udp_hdr, dgram_cksum);
	uint8_t *ip = rte_pktmbuf_mtod_offset(buffer, uint8_t *, lengths.l2_len);
	uint8_t *body = ip + lengths.l3_len;

	/* The engine has checked no length behind a second tag, and DPDK sums no IPv6 options. */
	if ((!is_tcp && (type & RTE_PTYPE_L4_MASK) != RTE_PTYPE_L4_UDP) ||
	    (type & RTE_PTYPE_L3_MASK) == RTE_PTYPE_L3_IPV6_EXT ||
	    lengths.l2_len != sizeof(struct ethernet_header) ||
	    lengths.l2_len + lengths.l3_len + lengths.l4_len > buffer->data_len)
		return;
	memset(body + field, 0, sizeof(uint16_t));
	uint16_t sum = RTE_ETH_IS_IPV4_HDR(type) ? rte_ipv4_udptcp_cksum((void *)ip, body)
						 : rte_ipv6_udptcp_cksum((void *)ip, body);
	memcpy(body + field, &sum, sizeof(sum));
}

static unsigned write_to_taps(const struct ferry *ferry, struct rte_ring *ring)
{
	struct rte_mbuf *buffers[BURST];
	unsigned count = buffers_dequeue(ring, buffers, BURST);

	for (unsigned i = 0; i < count; i++) {
		struct rte_mbuf *buffer = buffers[i];

		remove_tag(buffer);
		if (buffer->hash.usr)
			finish_checksum(buffer);
		/* It fails only while the host has the tap down. */
		(void)!write(ferry->taps[buffer->port].fd, rte_pktmbuf_mtod(buffer, void *),
			     buffer->data_len);
	}
	buffers_free(buffers, count);
	return count;
}

/* False when there is no frame to read, or no room for one. */
static bool read_from_tap(struct ferry *ferry, uint8_t port)
{
	const struct port_settings *settings = &ferry->settings->ports[port];
	struct rte_mbuf *buffer = rte_ring_full(ferry->from_host)
					  ? NULL
					  : buffer_allocate(ferry->ports->each[port].pool);
	if (!buffer)
		return false;

	ssize_t length =
		read(ferry->taps[port].fd, rte_pktmbuf_mtod(buffer, void *), FRAME_ROOM_BYTES);
	if (length < (ssize_t)sizeof(struct ethernet_header) || length >= FRAME_ROOM_BYTES) {
		buffers_free(&buffer, 1);
		return length > 0;
	}
	rte_pktmbuf_append(buffer, (uint16_t)length);
	if (settings->vlan)
		add_tag(buffer, settings->vlan);
	buffer->port = port;
	buffer->hash.usr = CARRY_TO_TRANSMIT;
	COUNTER_ADD(ferry->frames_from_host, buffers_enqueue(ferry->from_host, &buffer, 1, NULL));
	return true;
}

static void *run(void *argument)
{
	struct ferry *ferry = argument;
	const struct settings *settings = ferry->settings;

	for (unsigned moved = 0; atomic_load(&ferry->is_running);) {
		bool has_frames = poll(ferry->taps, settings->port_count, moved ? 0 : REST_MS) > 0;

		moved = 0;
		for (uint8_t port = 0; port < settings->port_count; port++)
			for (unsigned i = 0;
			     i < BURST && ferry->taps[port].revents && read_from_tap(ferry, port);
			     i++)
				moved++;
		for (uint8_t lcore = 0; lcore < settings->lcore_count; lcore++)
			moved += write_to_taps(ferry, ferry->to_host[lcore]);
		/* The ring is full, or the tap is down or deleted: poll would not wait. */
		if (has_frames && !moved)
			poll(NULL, 0, REST_MS);
	}
	return NULL;
}

static bool open_taps(struct ferry *ferry)
{
	for (uint8_t port = 0; port < ferry->settings->port_count; port++) {
		const struct port_settings *settings = &ferry->settings->ports[port];
		uint32_t rate = settings->tap.frames_per_second;

		if (!settings->tap.name[0])
			continue;
		ferry->taps[port].fd =
			tap_device_open(settings, ferry->ports->each[port].traits.mac);
		if (ferry->taps[port].fd < 0)
			return false;
		for (enum sender_kind kind = 0; kind < SENDER_KIND_COUNT; kind++) {
			struct allowance *allowance = &ferry->allowances[port][kind];

			allowance->interval_ns = NS_PER_S / rate;
			allowance->depth_ns = allowance->interval_ns * MIN(rate, MOST_AT_ONCE);
		}
	}
	return true;
}

static bool make_rings(struct ferry *ferry)
{
	for (uint8_t lcore = 0; lcore < ferry->settings->lcore_count; lcore++)
		if (!(ferry->to_host[lcore] = mesh_make_ring(FERRY_RING_SLOTS)))
			return false;
	return (ferry->from_host = mesh_make_ring(FERRY_RING_SLOTS)) != NULL;
}

static bool start_thread(struct ferry *ferry)
{
	ferry->is_running = true;

	int error = pthread_create(&ferry->thread, NULL, run, ferry);
	if (error) {
		ferry->is_running = false;
		log_error("cannot start the tap's thread (%s): raise the limit on threads",
			  strerror(error));
		return false;
	}
	pthread_setname_np(ferry->thread, "tap");
	return true;
}

bool ferry_is_needed(const struct settings *settings)
{
	for (uint8_t port = 0; port < settings->port_count; port++)
		if (settings->ports[port].tap.name[0])
			return true;
	return false;
}

struct ferry *ferry_start(const struct ports *ports, const struct settings *settings)
{
	struct ferry *ferry = table_allocate(1, sizeof(*ferry));

	if (ferry) {
		ferry->ports = ports;
		ferry->settings = settings;
		for (uint8_t port = 0; port < SETTINGS_MAX_PORTS; port++)
			ferry->taps[port] = (struct pollfd){.fd = -1, .events = POLLIN};
	}
	if (!ferry || !make_rings(ferry))
		log_error("no memory for the tap's rings: add some");
	else if (open_taps(ferry) && start_thread(ferry))
		return ferry;
	ferry_stop(ferry);
	return NULL;
}

void ferry_stop(struct ferry *ferry)
{
	if (!ferry)
		return;
	if (atomic_exchange(&ferry->is_running, false))
		pthread_join(ferry->thread, NULL);
	for (uint8_t port = 0; port < SETTINGS_MAX_PORTS; port++)
		if (ferry->taps[port].fd >= 0)
			close(ferry->taps[port].fd);
	for (uint8_t lcore = 0; lcore < SETTINGS_MAX_LCORES; lcore++)
		table_free(ferry->to_host[lcore]);
	table_free(ferry->from_host);
	table_free(ferry);
}

struct rte_ring *ferry_from_host(const struct ferry *ferry)
{
	return ferry->from_host;
}

void ferry_set_carrier(const struct ferry *ferry, uint8_t port, bool is_up)
{
	if (ferry->taps[port].fd >= 0)
		tap_device_set_carrier(ferry->taps[port].fd, is_up);
}

uint64_t ferry_count_from_host(const struct ferry *ferry)
{
	return __atomic_load_n(&ferry->frames_from_host, __ATOMIC_RELAXED);
}
