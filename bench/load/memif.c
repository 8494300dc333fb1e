#include "memif.h"

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/memory.h"

#define PROTOCOL_VERSION 0x0200
#define RING_COOKIE 0x3e31f20
#define RING_IS_POLLED 1
#define RING_IS_OUTWARD 1
#define NO_DESCRIPTOR (-1)

enum message_type {
	MESSAGE_ACK = 1,
	MESSAGE_HELLO,
	MESSAGE_INIT,
	MESSAGE_ADD_REGION,
	MESSAGE_ADD_RING,
	MESSAGE_CONNECT,
	MESSAGE_CONNECTED,
};

/* Fields that stay zero at the end of a message are left out. */
struct __attribute__((packed)) message {
	uint16_t type;
	union __attribute__((packed)) {
		uint8_t bytes[126];
		uint16_t version;
		struct __attribute__((packed)) {
			uint16_t index;
			uint64_t bytes;
		} region;
		struct __attribute__((packed)) {
			uint16_t flags;
			uint16_t index;
			uint16_t region;
			uint32_t offset;
			uint8_t slot_bits;
		} ring;
	};
};

static void expect(int channel, enum message_type type)
{
	struct message message;

	if (recv(channel, &message, sizeof(message), 0) != sizeof(message) || message.type != type)
		errx(1, "the memif server refused the link");
}

static void ask(int channel, struct message *message, int descriptor, enum message_type answer)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(descriptor))] = {0};
	struct iovec part = {message, sizeof(*message)};
	struct msghdr envelope = {.msg_iov = &part, .msg_iovlen = 1};

	if (descriptor != NO_DESCRIPTOR) {
		struct cmsghdr *header = (void *)control;

		header->cmsg_len = CMSG_LEN(sizeof(descriptor));
		header->cmsg_level = SOL_SOCKET;
		header->cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(header), &descriptor, sizeof(descriptor));
		envelope.msg_control = control;
		envelope.msg_controllen = sizeof(control);
	}
	if (sendmsg(channel, &envelope, 0) < 0)
		err(1, "cannot write to the memif server");
	expect(channel, answer);
}

static void add_ring(int channel, struct memif_region *region, bool outward)
{
	struct memif_ring *ring = outward ? &region->outward : &region->inward;
	size_t buffers = outward ? offsetof(struct memif_region, outward_buffers)
				 : offsetof(struct memif_region, inward_buffers);
	struct message message = {.type = MESSAGE_ADD_RING};

	ring->cookie = RING_COOKIE;
	ring->flags = RING_IS_POLLED;
	for (unsigned slot = 0; slot < MEMIF_SLOTS; slot++) {
		ring->descriptors[slot].length = MEMIF_BUFFER_BYTES;
		ring->descriptors[slot].offset = buffers + slot * MEMIF_BUFFER_BYTES;
	}
	message.ring.flags = outward ? RING_IS_OUTWARD : 0;
	message.ring.offset = (char *)ring - (char *)region;
	message.ring.slot_bits = MEMIF_SLOT_BITS;
	ask(channel, &message, eventfd(0, EFD_NONBLOCK), MESSAGE_ACK);
}

static struct memif_region *add_region(int channel)
{
	struct message message = {.type = MESSAGE_ADD_REGION};
	int file = memfd_create("memif", 0);

	if (ftruncate(file, sizeof(struct memif_region)) != 0)
		err(1, "cannot make the shared region");
	void *region = mmap(NULL, sizeof(struct memif_region), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_POPULATE, file, 0);
	if (region == MAP_FAILED)
		err(1, "cannot map the shared region");
	message.region.bytes = sizeof(struct memif_region);
	ask(channel, &message, file, MESSAGE_ACK);
	return region;
}

void memif_connect(struct memif *link, const char *socket_name)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	struct message init = {.type = MESSAGE_INIT};
	int channel = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "%s", socket_name);
	if (connect(channel, (struct sockaddr *)&address,
		    offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1)) != 0)
		err(1, "cannot reach the memif server at @%s", socket_name);
	expect(channel, MESSAGE_HELLO);
	init.version = PROTOCOL_VERSION;
	ask(channel, &init, NO_DESCRIPTOR, MESSAGE_ACK);

	*link = (struct memif){.region = add_region(channel)};
	add_ring(channel, link->region, true);
	add_ring(channel, link->region, false);
	ask(channel, &(struct message){.type = MESSAGE_CONNECT}, NO_DESCRIPTOR, MESSAGE_CONNECTED);
	memif_publish(link);
}

void memif_connect_locally(struct memif *link, void (*serve)(struct memif *link))
{
	*link = (struct memif){.region = table_allocate(1, sizeof(*link->region)), .serve = serve};
	if (!link->region)
		errx(1, "no memory for the link");
}

void memif_discard(struct memif *link)
{
	uint32_t length;

	while (memif_fetch(link, 1))
		memif_read(link, &length);
	memif_publish(link);
}
