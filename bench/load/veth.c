#include "veth.h"

#include <err.h>
#include <errno.h>
#include <linux/if_link.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <xdp/libxdp.h>

#include "common/memory.h"

#define SLOTS 2048
#define BUFFER_BYTES 2048
/* The first half of the buffers receives, and the second half sends. */
#define ALL_BUFFER_BYTES ((size_t)2 * SLOTS * BUFFER_BYTES)

/* Frames from made-up addresses must not reach a real network by a slip of the name. */
static void require_mac(const char *interface, const uint8_t mac[ETH_ALEN])
{
	struct ifreq request = {0};
	int probe = socket(AF_INET, SOCK_DGRAM, 0);

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", interface);
	if (ioctl(probe, SIOCGIFHWADDR, &request) != 0 ||
	    memcmp(request.ifr_hwaddr.sa_data, mac, ETH_ALEN) != 0)
		errx(2, "%s is not the veth that bench/run makes for this program", interface);
	close(probe);
}

void veth_open(struct veth *link, const char *interface, const uint8_t mac[6])
{
	const struct xsk_umem_config memory_config = {
		.fill_size = SLOTS, .comp_size = SLOTS, .frame_size = BUFFER_BYTES};
	const struct xsk_socket_config config = {
		.rx_size = SLOTS, .tx_size = SLOTS, .xdp_flags = XDP_FLAGS_DRV_MODE};
	struct xsk_umem *memory;
	uint32_t first;

	require_mac(interface, mac);
	/* The dispatcher for several programs needs a bpffs, and would only cost time. */
	setenv("LIBXDP_SKIP_DISPATCHER", "1", true);
	libxdp_set_print(NULL);
	libbpf_set_print(NULL);

	*link = (struct veth){.buffers = table_allocate(1, ALL_BUFFER_BYTES)};
	errno = -xsk_umem__create(&memory, link->buffers, ALL_BUFFER_BYTES, &link->free,
				  &link->sent, &memory_config);
	if (errno == 0)
		errno = -xsk_socket__create(&link->socket, interface, 0, memory, &link->inward,
					    &link->outward, &config);
	if (errno != 0)
		err(1, "cannot open an AF_XDP socket on %s", interface);
	xsk_ring_prod__reserve(&link->free, SLOTS, &first);
	for (uint32_t slot = 0; slot < SLOTS; slot++)
		*xsk_ring_prod__fill_addr(&link->free, slot) = (uint64_t)slot * BUFFER_BYTES;
	xsk_ring_prod__submit(&link->free, SLOTS);
}

unsigned veth_fetch(struct veth *link, unsigned most)
{
	uint32_t first;

	return xsk_ring_cons__peek(&link->inward, most, &first);
}

const void *veth_read(struct veth *link, uint32_t *length)
{
	const struct xdp_desc *frame =
		xsk_ring_cons__rx_desc(&link->inward, *link->inward.consumer + link->read);

	*xsk_ring_prod__fill_addr(&link->free, *link->free.producer + link->read++) = frame->addr;
	*length = frame->len;
	return link->buffers + frame->addr;
}

void *veth_write(struct veth *link, uint32_t length)
{
	uint64_t offset = (uint64_t)(SLOTS + link->written % SLOTS) * BUFFER_BYTES;

	*xsk_ring_prod__tx_desc(&link->outward, link->written++) =
		(struct xdp_desc){.addr = offset, .len = length};
	return link->buffers + offset;
}

void veth_publish(struct veth *link)
{
	uint32_t first;

	if (link->read > 0) {
		xsk_ring_cons__release(&link->inward, link->read);
		xsk_ring_prod__submit(&link->free, link->read);
		link->read = 0;
	}
	xsk_ring_prod__submit(&link->outward, link->written - link->published);
	link->published = link->written;
	/* The kernel copies a few dozen frames at a call. EBUSY means that it dropped one. */
	while (__atomic_load_n(link->outward.consumer, __ATOMIC_ACQUIRE) != link->written) {
		if (send(xsk_socket__fd(link->socket), NULL, 0, MSG_DONTWAIT) < 0 &&
		    errno != EAGAIN && errno != EBUSY && errno != ENOBUFS)
			err(1, "cannot send on the veth");
		xsk_ring_cons__release(&link->sent,
				       xsk_ring_cons__peek(&link->sent, SLOTS, &first));
	}
}
