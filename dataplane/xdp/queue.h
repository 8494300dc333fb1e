/*
 * The AF_XDP socket of one queue, with buffers that no other queue or lcore ever holds. A buffer is
 * spare, or with the kernel to be filled or sent, or for one turn with the queue's lcore.
 */
#pragma once

#include <linux/bpf.h>

#include <xdp/xsk.h>

#include "net/frame.h"

#define QUEUE_BUFFER_BYTES 2048

struct queue {
	struct xsk_ring_cons received;
	struct xsk_ring_prod to_fill;
	struct xsk_ring_prod to_send;
	struct xsk_ring_cons sent;
	uint8_t *buffers;
	struct xsk_umem *memory;
	struct xsk_socket *socket;
	int descriptor;
	bool is_zero_copy;
	unsigned unsubmitted; /* frames in to_send that the kernel cannot see yet */
	unsigned buffer_count;
	unsigned spare_count;
	uint32_t spares[]; /* offsets; the last one used is the next, while it is warm */
};

/*
 * `buffer_count` is a power of two from 1024 up, which puts the buffers on a page boundary. Half of
 * them wait for frames. NULL, with errno set, on failure.
 */
struct queue *queue_open(const char *interface, unsigned number, unsigned buffer_count,
			 bool may_be_zero_copy);
void queue_close(struct queue *queue);

/* Any thread may ask. */
uint64_t queue_missed(const struct queue *queue);

/* Fills up to `room` frames. Each one's buffer must then be sent or given back. */
unsigned queue_receive(struct queue *queue, struct frame *frames, unsigned room, uint8_t port);

/* Ends a turn: sends what is waiting, and gives the kernel buffers to fill. */
void queue_flush(struct queue *queue);

/* Whether the kernel has yet to take some frame, and so needs another queue_flush. */
bool queue_is_sending(const struct queue *queue);

/* NULL when none is spare. */
static inline uint8_t *queue_take_buffer(struct queue *queue)
{
	if (UNLIKELY(queue->spare_count == 0))
		return NULL;
	return queue->buffers + queue->spares[--queue->spare_count] + XDP_PACKET_HEADROOM;
}

static inline void queue_give_back(struct queue *queue, const uint8_t *data)
{
	queue->spares[queue->spare_count++] = (data - queue->buffers) & -QUEUE_BUFFER_BYTES;
}

/* Takes the frame's buffer, even when there is no room to send it, and it returns false. */
static inline bool queue_send(struct queue *queue, const struct frame *frame)
{
	uint32_t index;

	if (UNLIKELY(xsk_ring_prod__reserve(&queue->to_send, 1, &index) == 0)) {
		queue_give_back(queue, frame->data);
		return false;
	}
	*xsk_ring_prod__tx_desc(&queue->to_send, index) =
		(struct xdp_desc){.addr = frame->data - queue->buffers, .len = frame->length};
	queue->unsubmitted++;
	return true;
}
