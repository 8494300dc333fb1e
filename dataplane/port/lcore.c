#include "port/lcore.h"

#include <sched.h>

#include <rte_prefetch.h>
#include <rte_rcu_qsbr.h>

#include "common/memory.h"
#include "port/buffers.h"
#include "port/carry.h"
#include "port/clock.h"

#define BURST ENGINE_MAX_BURST
#define BATCH_BUFFERS (2 * BURST)

#define QUIET_BEFORE_NAP_NS (3 * NS_PER_MS)
#define NAP_NS 200000

/* Buffers that leave together, when there are enough or the turn ends. */
struct batch {
	unsigned count;
	struct rte_mbuf *buffers[BATCH_BUFFERS];
};

struct lcore {
	struct lcore_shared *shared;
	const struct port *ports;
	struct engine *engine;
	uint8_t index;
	uint8_t lcore_count;
	uint8_t port_count;
	bool shares_cpu;
	bool crowds_a_ring;             /* another lcore is falling behind what we give it */
	uint64_t waiting_lcores;        /* a bit for each batch in to_lcore that is not empty */
	struct rte_mbuf *being_written; /* between the engine's take_buffer and its send */
	struct batch to_port[SETTINGS_MAX_PORTS];
	struct batch to_lcore[SETTINGS_MAX_LCORES];
	struct counters counters;
};

_Static_assert(SETTINGS_MAX_LCORES <= 64, "waiting_lcores has a bit for each");

static void flush_to_port(struct lcore *lcore, uint8_t port)
{
	struct batch *batch = &lcore->to_port[port];
	unsigned sent =
		buffers_transmit(lcore->ports[port].id, lcore->index, batch->buffers, batch->count);

	COUNTER_ADD(lcore->counters.events[EVENT_FRAMES_SENT], sent);
	if (UNLIKELY(sent < batch->count)) {
		COUNTER_ADD(lcore->counters.drops[DROP_TRANSMIT_FULL], batch->count - sent);
		buffers_free(batch->buffers + sent, batch->count - sent);
	}
	batch->count = 0;
}

static void flush_to_lcore(struct lcore *lcore, uint8_t other)
{
	struct rte_ring *ring = lcore->shared->mesh.rings[other][lcore->index];
	struct batch *batch = &lcore->to_lcore[other];
	unsigned room_left;
	unsigned passed = buffers_enqueue(ring, batch->buffers, batch->count, &room_left);

	COUNTER_ADD(lcore->counters.events[EVENT_FRAMES_HANDED_OVER], passed);
	if (UNLIKELY(passed < batch->count)) {
		COUNTER_ADD(lcore->counters.drops[DROP_HAND_OVER_FULL], batch->count - passed);
		buffers_free(batch->buffers + passed, batch->count - passed);
	}
	lcore->crowds_a_ring |= room_left < rte_ring_get_capacity(ring) / 2;
	lcore->waiting_lcores &= ~(UINT64_C(1) << other);
	batch->count = 0;
}

static void flush(struct lcore *lcore)
{
	for (uint8_t port = 0; port < lcore->port_count; port++)
		if (lcore->to_port[port].count > 0)
			flush_to_port(lcore, port);
	while (lcore->waiting_lcores)
		flush_to_lcore(lcore, __builtin_ctzll(lcore->waiting_lcores));
}

static void pass(struct lcore *lcore, uint8_t other, struct rte_mbuf *buffer, uint32_t note)
{
	struct batch *batch = &lcore->to_lcore[other];

	buffer->hash.usr = note;
	batch->buffers[batch->count++] = buffer;
	lcore->waiting_lcores |= UINT64_C(1) << other;
	if (batch->count == BATCH_BUFFERS)
		flush_to_lcore(lcore, other);
}

/* An lcore without a queue on the port always borrows the same one, so its frames keep their order.
 */
static inline void transmit(struct lcore *lcore, uint8_t port, struct rte_mbuf *buffer)
{
	struct batch *batch = &lcore->to_port[port];
	uint16_t queues = lcore->ports[port].queues;

	if (lcore->index >= queues) {
		pass(lcore, lcore->index % queues, buffer, CARRY_TO_TRANSMIT);
		return;
	}
	batch->buffers[batch->count++] = buffer;
	if (batch->count == BATCH_BUFFERS)
		flush_to_port(lcore, port);
}

static inline void send_frame(struct lcore *lcore, struct rte_mbuf *buffer,
			      const struct frame *frame)
{
	carry_pack(buffer, frame);
	carry_ask_for_checksums(buffer, frame, &lcore->ports[frame->port]);
	transmit(lcore, frame->port, buffer);
}

/* Gives a burst to the engine, and each of its buffers the fate that the engine chose. */
static void handle(struct lcore *lcore, struct rte_mbuf **buffers, struct frame *frames,
		   unsigned count, uint64_t now_ns)
{
	unsigned finished = 0;

	engine_receive(lcore->engine, frames, count, now_ns);
	for (unsigned i = 0; i < count; i++) {
		switch ((enum frame_fate)frames[i].fate) {
		case FRAME_FINISHED:
			buffers[finished++] = buffers[i];
			break;
		case FRAME_REPLY:
			send_frame(lcore, buffers[i], &frames[i]);
			break;
		case FRAME_HAND_OVER:
			carry_pack(buffers[i], &frames[i]);
			pass(lcore, frames[i].lcore, buffers[i], frames[i].visits);
			break;
		}
	}
	if (finished > 0)
		buffers_free(buffers, finished);
}

static unsigned read_queue(struct lcore *lcore, uint8_t port, uint16_t queue, uint64_t now_ns)
{
	struct rte_mbuf *buffers[BURST];
	struct frame frames[BURST];
	unsigned received = buffers_receive(lcore->ports[port].id, queue, buffers, BURST);
	unsigned count = 0;

	if (received == 0)
		return 0;
	COUNTER_ADD(lcore->counters.events[EVENT_FRAMES_RECEIVED], received);
	for (unsigned i = 0; i < received; i++) {
		if (UNLIKELY(!carry_is_usable(buffers[i]))) {
			count_drop(&lcore->counters, DROP_TOO_LONG);
			buffers_free(&buffers[i], 1);
			continue;
		}
		carry_unpack(&frames[count], buffers[i], port, 0);
		rte_prefetch0(frames[count].data);
		buffers[count++] = buffers[i];
	}
	handle(lcore, buffers, frames, count, now_ns);
	return received;
}

static unsigned read_ring(struct lcore *lcore, struct rte_ring *ring, uint64_t now_ns)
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
			transmit(lcore, buffer->port, buffer);
			continue;
		}
		carry_unpack(&frames[count], buffer, buffer->port, buffer->hash.usr);
		rte_prefetch0(frames[count].data);
		buffers[count++] = buffer;
	}
	if (count > 0)
		handle(lcore, buffers, frames, count, now_ns);
	return received;
}

/* One burst from every source, so that none starves another. Returns whether any had frames. */
static bool take_turn(struct lcore *lcore, uint64_t now_ns)
{
	struct rte_ring **rings = lcore->shared->mesh.rings[lcore->index];
	unsigned frames = 0;

	for (uint8_t port = 0; port < lcore->port_count; port++)
		for (uint16_t queue = lcore->index; queue < lcore->ports[port].queues;
		     queue += lcore->lcore_count)
			frames += read_queue(lcore, port, queue, now_ns);
	for (uint8_t other = 0; other < lcore->lcore_count; other++)
		if (other != lcore->index)
			frames += read_ring(lcore, rings[other], now_ns);
	engine_advance(lcore->engine, now_ns);
	flush(lcore);
	return frames > 0;
}

void lcore_run(struct lcore *lcore)
{
	struct lcore_shared *shared = lcore->shared;
	bool may_nap = shared->settings->idle == IDLE_SLEEP;
	uint64_t now_ns = clock_now_ns();
	uint64_t last_busy_ns = now_ns;

	while (!atomic_load_explicit(&shared->stopping, memory_order_relaxed)) {
		uint64_t start_ns = now_ns;
		bool busy = take_turn(lcore, start_ns);

		rte_rcu_qsbr_quiescent(shared->readers, lcore->index);
		if (!busy && may_nap && start_ns - last_busy_ns > QUIET_BEFORE_NAP_NS)
			nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
		else if (lcore->shares_cpu && (!busy || lcore->crowds_a_ring))
			sched_yield();
		lcore->crowds_a_ring = false;

		now_ns = clock_now_ns();
		if (busy) {
			COUNTER_ADD(lcore->counters.events[EVENT_BUSY_NS], now_ns - start_ns);
			last_busy_ns = now_ns;
		}
	}
}

static uint8_t *output_take_buffer(void *context, uint8_t port)
{
	struct lcore *lcore = context;

	lcore->being_written = buffer_allocate(lcore->ports[port].pool);
	if (UNLIKELY(!lcore->being_written)) {
		count_drop(&lcore->counters, DROP_TRANSMIT_FULL);
		return NULL;
	}
	return rte_pktmbuf_mtod(lcore->being_written, uint8_t *);
}

static void output_send(void *context, const struct frame *frame)
{
	struct lcore *lcore = context;

	send_frame(lcore, lcore->being_written, frame);
}

static bool output_arrives_here(void *context, uint8_t port, const struct flow *flow)
{
	const struct lcore *lcore = context;

	/* Where the queue cannot be foretold, one flow is as good as another. */
	return !lcore->ports[port].traits.steers_flows ||
	       steering_queue(&lcore->ports[port].steering, flow) == lcore->index;
}

struct lcore *lcore_create(struct lcore_shared *shared, uint8_t index,
			   struct engine_settings engine)
{
	const struct settings *settings = shared->settings;
	struct lcore *lcore = table_allocate(1, sizeof(*lcore));

	if (!lcore)
		return NULL;
	lcore->shared = shared;
	lcore->ports = shared->ports->each;
	lcore->index = index;
	lcore->lcore_count = settings->lcore_count;
	lcore->port_count = settings->port_count;
	for (uint8_t other = 0; other < settings->lcore_count; other++)
		if (other != index && settings->lcore_cpus[other] == settings->lcore_cpus[index])
			lcore->shares_cpu = true;

	engine.lcore = index;
	engine.counters = &lcore->counters;
	engine.output =
		(struct frame_output){lcore, output_take_buffer, output_send, output_arrives_here};
	for (uint8_t port = 0; port < settings->port_count; port++)
		engine.ports[port] = lcore->ports[port].traits;
	lcore->engine = engine_create(&engine);
	if (!lcore->engine) {
		table_free(lcore);
		return NULL;
	}
	return lcore;
}

void lcore_destroy(struct lcore *lcore)
{
	if (!lcore)
		return;
	engine_destroy(lcore->engine);
	table_free(lcore);
}

const struct counters *lcore_counters(const struct lcore *lcore)
{
	return &lcore->counters;
}
