#include "xdp/queue.h"

#include <errno.h>
#include <sys/socket.h>

#include "common/memory.h"

/* In one turn. In copy mode a system call sends 32 frames at most. */
#define MOST_KICKS 64

_Static_assert(QUEUE_BUFFER_BYTES - XDP_PACKET_HEADROOM >= FRAME_ROOM_BYTES,
	       "a frame has its room even where XDP takes some");

static void refill(struct queue *queue)
{
	unsigned count =
		MIN(xsk_prod_nb_free(&queue->to_fill, queue->to_fill.size), queue->spare_count);
	uint32_t index;

	if (count == 0 || xsk_ring_prod__reserve(&queue->to_fill, count, &index) == 0)
		return;
	for (unsigned i = 0; i < count; i++)
		*xsk_ring_prod__fill_addr(&queue->to_fill, index + i) =
			queue->spares[--queue->spare_count];
	xsk_ring_prod__submit(&queue->to_fill, count);
}

/* Returns 0 or minus an error's number, as libxdp does. */
static int create_socket(struct queue *queue, const char *interface, unsigned number,
			 bool may_be_zero_copy)
{
	unsigned ring_slots = queue->buffer_count / 2;
	const struct xsk_umem_config memory = {
		.fill_size = ring_slots,
		.comp_size = queue->buffer_count,
		.frame_size = QUEUE_BUFFER_BYTES,
	};
	/* Unless told to copy, the kernel tries zero-copy first. */
	const struct xsk_socket_config socket = {
		.rx_size = ring_slots,
		.tx_size = ring_slots,
		.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
		.bind_flags = XDP_USE_NEED_WAKEUP | (may_be_zero_copy ? 0 : XDP_COPY),
	};

	queue->buffers = table_allocate(queue->buffer_count, QUEUE_BUFFER_BYTES);
	if (!queue->buffers)
		return -ENOMEM;

	int error = xsk_umem__create(&queue->memory, queue->buffers,
				     (size_t)queue->buffer_count * QUEUE_BUFFER_BYTES,
				     &queue->to_fill, &queue->sent, &memory);
	return error ? error
		     : xsk_socket__create(&queue->socket, interface, number, queue->memory,
					  &queue->received, &queue->to_send, &socket);
}

struct queue *queue_open(const char *interface, unsigned number, unsigned buffer_count,
			 bool may_be_zero_copy)
{
	struct queue *queue =
		table_allocate(1, sizeof(*queue) + buffer_count * sizeof(*queue->spares));
	struct xdp_options options = {0};

	if (!queue) {
		errno = ENOMEM;
		return NULL;
	}
	queue->buffer_count = buffer_count;

	int error = create_socket(queue, interface, number, may_be_zero_copy);
	if (error) {
		queue_close(queue);
		errno = -error;
		return NULL;
	}
	queue->descriptor = xsk_socket__fd(queue->socket);
	getsockopt(queue->descriptor, SOL_XDP, XDP_OPTIONS, &options,
		   &(socklen_t){sizeof(options)});
	queue->is_zero_copy = options.flags & XDP_OPTIONS_ZEROCOPY;
	for (unsigned i = 0; i < buffer_count; i++)
		queue->spares[queue->spare_count++] = i * QUEUE_BUFFER_BYTES;
	refill(queue);
	return queue;
}

void queue_close(struct queue *queue)
{
	if (!queue)
		return;
	xsk_socket__delete(queue->socket);
	xsk_umem__delete(queue->memory);
	table_free(queue->buffers);
	table_free(queue);
}

uint64_t queue_missed(const struct queue *queue)
{
	struct xdp_statistics statistics = {0};

	getsockopt(queue->descriptor, SOL_XDP, XDP_STATISTICS, &statistics,
		   &(socklen_t){sizeof(statistics)});
	return statistics.rx_dropped + statistics.rx_ring_full;
}

unsigned queue_receive(struct queue *queue, struct frame *frames, unsigned room, uint8_t port)
{
	uint32_t index = 0;
	unsigned count = xsk_ring_cons__peek(&queue->received, room, &index);

	if (count == 0) {
		/* A zero-copy driver that ran out of buffers waits to be told of new ones. */
		if (xsk_ring_prod__needs_wakeup(&queue->to_fill))
			recv(queue->descriptor, NULL, 0, MSG_DONTWAIT);
		return 0;
	}
	for (unsigned i = 0; i < count; i++) {
		const struct xdp_desc *entry = xsk_ring_cons__rx_desc(&queue->received, index + i);

		frames[i] = (struct frame){
			.data = queue->buffers + entry->addr,
			.length = entry->len,
			.port = port,
		};
		__builtin_prefetch(frames[i].data);
	}
	xsk_ring_cons__release(&queue->received, count);
	return count;
}

static uint32_t taken_to_send(const struct queue *queue)
{
	return __atomic_load_n(queue->to_send.consumer, __ATOMIC_RELAXED);
}

bool queue_is_sending(const struct queue *queue)
{
	return taken_to_send(queue) != queue->to_send.cached_prod;
}

/* Stops when the kernel does: a later turn tries again. */
static void kick(struct queue *queue)
{
	for (int i = 0; i < MOST_KICKS && queue_is_sending(queue); i++) {
		uint32_t taken = taken_to_send(queue);

		if (xsk_ring_prod__needs_wakeup(&queue->to_send))
			send(queue->descriptor, NULL, 0, MSG_DONTWAIT);
		if (queue->is_zero_copy || taken_to_send(queue) == taken)
			return;
	}
}

static void reclaim(struct queue *queue)
{
	uint32_t index = 0;
	unsigned count = xsk_ring_cons__peek(&queue->sent, queue->buffer_count, &index);

	if (count == 0)
		return;
	for (unsigned i = 0; i < count; i++)
		queue_give_back(queue, queue->buffers +
					       *xsk_ring_cons__comp_addr(&queue->sent, index + i));
	xsk_ring_cons__release(&queue->sent, count);
}

void queue_flush(struct queue *queue)
{
	if (queue->unsubmitted > 0) {
		xsk_ring_prod__submit(&queue->to_send, queue->unsubmitted);
		queue->unsubmitted = 0;
	}
	kick(queue);
	reclaim(queue);
	refill(queue);
}
