#include "port/worker.h"

#include <rte_prefetch.h>

#include "common/memory.h"
#include "port/buffers.h"
#include "port/carry.h"
#include "port/eal.h"

#define BURST ENGINE_MAX_BURST
#define BATCH_BUFFERS (2 * BURST)

#define QUIET_BEFORE_NAP_NS (3 * NS_PER_MS)
#define NAP_NS 200000

/* Buffers that leave together, when there are enough or the turn ends. */
struct batch {
	unsigned count;
	struct rte_mbuf *buffers[BATCH_BUFFERS];
};

struct worker {
	struct lcore lcore;
	const struct port *ports;
	struct mesh *mesh;
	struct ferry *ferry;            /* or NULL */
	uint64_t waiting_lcores;        /* a bit for each batch in to_lcore that is not empty */
	struct rte_mbuf *being_written; /* between the engine's take_buffer and its send */
	struct batch to_port[SETTINGS_MAX_PORTS];
	struct batch to_lcore[SETTINGS_MAX_LCORES];
	/* From each other lcore and, on the first, from the host. NULL after the last. */
	struct rte_ring *inbound[SETTINGS_MAX_LCORES + 1];
};

_Static_assert(SETTINGS_MAX_LCORES <= 64, "waiting_lcores has a bit for each");

static void flush_to_port(struct worker *worker, uint8_t port)
{
	struct batch *batch = &worker->to_port[port];
	unsigned sent = buffers_transmit(worker->ports[port].id, worker->lcore.index,
					 batch->buffers, batch->count);

	COUNTER_ADD(worker->lcore.counters.events[EVENT_FRAMES_SENT], sent);
	if (UNLIKELY(sent < batch->count)) {
		COUNTER_ADD(worker->lcore.counters.drops[DROP_TRANSMIT_FULL], batch->count - sent);
		buffers_free(batch->buffers + sent, batch->count - sent);
	}
	batch->count = 0;
}

static void flush_to_lcore(struct worker *worker, uint8_t other)
{
	struct rte_ring *ring = worker->mesh->rings[other][worker->lcore.index];
	struct batch *batch = &worker->to_lcore[other];
	unsigned room_left;
	unsigned passed = buffers_enqueue(ring, batch->buffers, batch->count, &room_left);

	COUNTER_ADD(worker->lcore.counters.events[EVENT_FRAMES_HANDED_OVER], passed);
	if (UNLIKELY(passed < batch->count)) {
		COUNTER_ADD(worker->lcore.counters.drops[DROP_HAND_OVER_FULL],
			    batch->count - passed);
		buffers_free(batch->buffers + passed, batch->count - passed);
	}
	worker->lcore.crowds_a_ring |= room_left < rte_ring_get_capacity(ring) / 2;
	worker->waiting_lcores &= ~(UINT64_C(1) << other);
	batch->count = 0;
}

static void flush(struct worker *worker)
{
	for (uint8_t port = 0; port < worker->lcore.port_count; port++)
		if (worker->to_port[port].count > 0)
			flush_to_port(worker, port);
	while (worker->waiting_lcores)
		flush_to_lcore(worker, __builtin_ctzll(worker->waiting_lcores));
}

static void pass(struct worker *worker, uint8_t other, struct rte_mbuf *buffer, uint32_t note)
{
	struct batch *batch = &worker->to_lcore[other];

	buffer->hash.usr = note;
	batch->buffers[batch->count++] = buffer;
	worker->waiting_lcores |= UINT64_C(1) << other;
	if (batch->count == BATCH_BUFFERS)
		flush_to_lcore(worker, other);
}

/* An lcore without a queue on the port always borrows the same one, so its frames keep their order.
 */
static inline void transmit(struct worker *worker, uint8_t port, struct rte_mbuf *buffer)
{
	struct batch *batch = &worker->to_port[port];
	uint16_t queues = worker->ports[port].queues;

	if (worker->lcore.index >= queues) {
		pass(worker, worker->lcore.index % queues, buffer, CARRY_TO_TRANSMIT);
		return;
	}
	batch->buffers[batch->count++] = buffer;
	if (batch->count == BATCH_BUFFERS)
		flush_to_port(worker, port);
}

static inline void send_frame(struct worker *worker, struct rte_mbuf *buffer,
			      const struct frame *frame)
{
	carry_pack(buffer, frame);
	carry_ask_for_checksums(buffer, frame, &worker->ports[frame->port]);
	transmit(worker, frame->port, buffer);
}

/* Gives a burst to the engine, and each of its buffers the fate that the engine chose. */
static void handle(struct worker *worker, struct rte_mbuf **buffers, struct frame *frames,
		   unsigned count, uint64_t now_ns)
{
	unsigned finished = 0;

	engine_receive(worker->lcore.engine, frames, count, now_ns);
	for (unsigned i = 0; i < count; i++) {
		switch ((enum frame_fate)frames[i].fate) {
		case FRAME_FINISHED:
			buffers[finished++] = buffers[i];
			break;
		case FRAME_REPLY:
			send_frame(worker, buffers[i], &frames[i]);
			break;
		case FRAME_HAND_OVER:
			carry_pack(buffers[i], &frames[i]);
			pass(worker, frames[i].lcore, buffers[i], frames[i].visits);
			break;
		}
	}
	if (finished > 0)
		buffers_free(buffers, finished);
}

static unsigned read_queue(struct worker *worker, uint8_t port, uint16_t queue, uint64_t now_ns)
{
	struct rte_mbuf *buffers[BURST];
	struct frame frames[BURST];
	unsigned received = buffers_receive(worker->ports[port].id, queue, buffers, BURST);
	unsigned count = 0;

	if (received == 0)
		return 0;
	COUNTER_ADD(worker->lcore.counters.events[EVENT_FRAMES_RECEIVED], received);
	for (unsigned i = 0; i < received; i++) {
		if (UNLIKELY(!carry_is_usable(buffers[i]))) {
			count_drop(&worker->lcore.counters, DROP_TOO_LONG);
			buffers_free(&buffers[i], 1);
			continue;
		}
		carry_unpack(&frames[count], buffers[i], port, 0);
		rte_prefetch0(frames[count].data);
		buffers[count++] = buffers[i];
	}
	handle(worker, buffers, frames, count, now_ns);
	return received;
}

static unsigned read_ring(struct worker *worker, struct rte_ring *ring, uint64_t now_ns)
{
	struct rte_mbuf *buffers[BURST];
	struct frame frames[BURST];
	unsigned received = buffers_dequeue(ring, buffers, BURST);
	unsigned count = 0;

	for (unsigned i = 0; i < received; i++)
		rte_prefetch0(buffers[i]);
	for (unsigned i = 0; i < received; i++) {
		struct rte_mbuf *buffer = buffers[i];

		if (buffer->hash.usr == CARRY_TO_TRANSMIT) {
			transmit(worker, buffer->port, buffer);
			continue;
		}
		carry_unpack(&frames[count], buffer, buffer->port, buffer->hash.usr);
		rte_prefetch0(frames[count].data);
		buffers[count++] = buffer;
	}
	if (count > 0)
		handle(worker, buffers, frames, count, now_ns);
	return received;
}

/* One burst from every source, so that none starves another. Returns whether any had frames. */
static bool take_turn(struct lcore *lcore, uint64_t now_ns)
{
	struct worker *worker = (struct worker *)lcore;
	unsigned frames = 0;

	for (uint8_t port = 0; port < lcore->port_count; port++)
		for (uint16_t queue = lcore->index; queue < worker->ports[port].queues;
		     queue += lcore->lcore_count)
			frames += read_queue(worker, port, queue, now_ns);
	for (struct rte_ring **ring = worker->inbound; *ring; ring++)
		frames += read_ring(worker, *ring, now_ns);

	bool has_worked = engine_advance(lcore->engine, now_ns);
	flush(worker);
	return frames > 0 || has_worked;
}

static void nap(struct lcore *lcore)
{
	(void)lcore;
	nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

void worker_run(struct lcore *lcore)
{
	eal_join_thread();
	lcore_loop(lcore, take_turn, nap, QUIET_BEFORE_NAP_NS);
}

static uint8_t *output_take_buffer(void *context, uint8_t port)
{
	struct worker *worker = context;

	worker->being_written = buffer_allocate(worker->ports[port].pool);
	if (UNLIKELY(!worker->being_written)) {
		count_drop(&worker->lcore.counters, DROP_TRANSMIT_FULL);
		return NULL;
	}
	return rte_pktmbuf_mtod(worker->being_written, uint8_t *);
}

static void output_send(void *context, const struct frame *frame)
{
	struct worker *worker = context;

	send_frame(worker, worker->being_written, frame);
}

static bool output_arrives_here(void *context, uint8_t port, const struct flow *flow)
{
	const struct worker *worker = context;

	/* Where the queue cannot be foretold, one flow is as good as another. */
	return !worker->ports[port].traits.steers_flows ||
	       steering_queue(&worker->ports[port].steering, flow) == worker->lcore.index;
}

static void output_to_host(void *context, const struct frame *frame, enum sender_kind sender,
			   uint64_t now_ns)
{
	struct worker *worker = context;

	if (ferry_to_host(worker->ferry, worker->lcore.index, frame, sender, now_ns))
		count_event(&worker->lcore.counters, EVENT_PASSED_TO_HOST);
	else
		count_drop(&worker->lcore.counters, DROP_TAP_LIMIT);
}

static void list_inbound_rings(struct worker *worker, const struct engine_settings *engine)
{
	struct rte_ring **ring = worker->inbound;

	for (uint8_t other = 0; other < engine->settings->lcore_count; other++)
		if (other != engine->lcore)
			*ring++ = worker->mesh->rings[engine->lcore][other];
	if (worker->ferry && engine->lcore == 0)
		*ring = ferry_from_host(worker->ferry);
}

struct lcore *worker_create(const struct ports *ports, struct mesh *mesh, struct ferry *ferry,
			    struct engine_settings *engine)
{
	struct worker *worker = table_allocate(1, sizeof(*worker));

	if (!worker)
		return NULL;
	worker->ports = ports->each;
	worker->mesh = mesh;
	worker->ferry = ferry;
	list_inbound_rings(worker, engine);
	engine->to_host = ferry ? output_to_host : NULL;
	engine->output =
		(struct frame_output){worker, output_take_buffer, output_send, output_arrives_here};
	for (unsigned port = 0; port < ports->count; port++)
		engine->ports[port] = ports->each[port].traits;
	return &worker->lcore;
}
