/* One end of a veth, through an AF_XDP socket: frames go out and come in exactly as written. */
#pragma once

#include <xdp/xsk.h>

#include "common/basics.h"

struct veth {
	struct xsk_socket *socket;
	struct xsk_ring_prod outward, free;
	struct xsk_ring_cons inward, sent;
	uint8_t *buffers;
	uint32_t written;   /* frames in all, whether published or not */
	uint32_t published; /* of those */
	uint32_t read;      /* since the last veth_publish */
};

/* For the life of the process. Exits if that fails, or if the interface has another MAC. */
void veth_open(struct veth *link, const char *interface, const uint8_t mac[6]);

/* How many frames can be read, up to `most`. Read them all before the next call. */
unsigned veth_fetch(struct veth *link, unsigned most);

/* The frame stays valid until veth_publish. */
const void *veth_read(struct veth *link, uint32_t *length);

/* The buffer for the next frame. Up to 512 can be written before they are published. */
void *veth_write(struct veth *link, uint32_t length);

/* Sends what was written, and gives back what was read. */
void veth_publish(struct veth *link);
