#include "xdp/pump.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <bpf/libbpf.h>

#include "common/memory.h"
#include "xdp/mailbox.h"

#define BURST ENGINE_MAX_BURST

/* Waking a sleeper costs its waker more than a frame does, so a short lull is waited out. */
#define QUIET_BEFORE_SLEEP_NS 100000
#define SEND_AGAIN_NS NS_PER_MS

#define LETTERS_INTO_AN_LCORE 2048
#define LEAST_LETTERS (2 * BURST)

struct source {
	struct queue *queue;
	uint8_t port;
	bool can_send;
};

struct pump {
	struct lcore lcore;
	struct pump_station *station;
	struct queue *senders[SETTINGS_MAX_PORTS]; /* NULL where another lcore sends for us */
	struct ring_buffer *copies;                /* the first lcore's alone */
	unsigned copies_this_turn;
	uint64_t now_ns;
	uint64_t unposted; /* a bit for each lcore that has been written to */
	unsigned source_count;
	struct source sources[SETTINGS_MAX_PORTS * GATE_MAX_QUEUES];
	struct pollfd watched[SETTINGS_MAX_PORTS * GATE_MAX_QUEUES + 2];
	unsigned watched_count;
	uint8_t copy[FRAME_ROOM_BYTES];
	uint8_t draft[FRAME_ROOM_BYTES]; /* of a frame that another lcore will send */

	/* For the other lcores. */
	_Alignas(CACHE_LINE_BYTES) atomic_bool is_asleep;
	int bell;
	struct mailbox *mail_from[SETTINGS_MAX_LCORES];
};

static void pass(struct pump *pump, uint8_t other, const struct frame *frame, enum errand errand)
{
	struct lcore *lcore = &pump->lcore;

	if (mailbox_write(pump->station->pumps[other]->mail_from[lcore->index], frame, errand))
		count_event(&lcore->counters, EVENT_FRAMES_HANDED_OVER);
	else
		count_drop(&lcore->counters, DROP_HAND_OVER_FULL);
	pump->unposted |= UINT64_C(1) << other;
}

static void send_on(struct pump *pump, struct queue *queue, const struct frame *frame)
{
	if (LIKELY(queue_send(queue, frame)))
		count_event(&pump->lcore.counters, EVENT_FRAMES_SENT);
	else
		count_drop(&pump->lcore.counters, DROP_TRANSMIT_FULL);
}

static uint8_t *output_take_buffer(void *context, uint8_t port)
{
	struct pump *pump = context;
	uint8_t *buffer =
		pump->senders[port] ? queue_take_buffer(pump->senders[port]) : pump->draft;

	if (UNLIKELY(!buffer))
		count_drop(&pump->lcore.counters, DROP_TRANSMIT_FULL);
	return buffer;
}

/* An lcore without a queue always borrows the same one, so its frames keep their order. */
static void output_send(void *context, const struct frame *frame)
{
	struct pump *pump = context;

	if (LIKELY(pump->senders[frame->port]))
		send_on(pump, pump->senders[frame->port], frame);
	else
		pass(pump, pump->lcore.index % pump->station->ports[frame->port].sending_count,
		     frame, ERRAND_TRANSMIT);
}

/* For a frame that lies where no queue of ours can send it from. */
static void send_a_copy(struct pump *pump, struct frame frame)
{
	if (pump->senders[frame.port]) {
		uint8_t *buffer = output_take_buffer(pump, frame.port);

		if (!buffer)
			return;
		frame.data = memcpy(buffer, frame.data, frame.length);
	}
	output_send(pump, &frame);
}

/* Gives a frame the fate that the engine chose, and leaves its buffer as it is. */
static void dispatch(struct pump *pump, const struct frame *frame, enum errand errand)
{
	if (frame->fate == FRAME_HAND_OVER)
		pass(pump, frame->lcore, frame, errand);
	else if (frame->fate == FRAME_REPLY && errand != ERRAND_OVERHEAR)
		send_a_copy(pump, *frame);
}

static unsigned read_queue(struct pump *pump, const struct source *source)
{
	struct frame frames[BURST];
	unsigned count = queue_receive(source->queue, frames, BURST, source->port);

	if (count == 0)
		return 0;
	COUNTER_ADD(pump->lcore.counters.events[EVENT_FRAMES_RECEIVED], count);
	engine_receive(pump->lcore.engine, frames, count, pump->now_ns);
	for (unsigned i = 0; i < count; i++) {
		if (frames[i].fate == FRAME_REPLY && source->can_send) {
			send_on(pump, source->queue, &frames[i]);
		} else {
			dispatch(pump, &frames[i], ERRAND_RECEIVE);
			queue_give_back(source->queue, frames[i].data);
		}
	}
	return count;
}

static unsigned read_mail(struct pump *pump, struct mailbox *mailbox)
{
	uint32_t waiting = mailbox_waiting(mailbox);
	uint32_t taken = MIN(waiting, BURST);
	struct frame frames[BURST];
	enum errand errands[BURST];
	unsigned count = 0;

	if (taken == 0)
		return 0;
	for (uint32_t i = 0; i < taken; i++) {
		struct letter *letter = mailbox_letter(mailbox, mailbox->read + i);

		frames[count] = (struct frame){.data = letter->data,
					       .length = letter->length,
					       .port = letter->port,
					       .visits = letter->visits};
		if (letter->errand == ERRAND_TRANSMIT)
			send_a_copy(pump, frames[count]);
		else
			errands[count++] = letter->errand;
	}
	if (count > 0)
		engine_receive(pump->lcore.engine, frames, count, pump->now_ns);
	for (unsigned i = 0; i < count; i++)
		dispatch(pump, &frames[i], errands[i]);
	mailbox_finish(mailbox, taken);
	return taken;
}

/* libbpf calls this for each of the gate's copies, until it returns an error. */
static int overhear(void *context, void *record, size_t bytes)
{
	const struct gate_copy *copy = record;
	struct pump *pump = context;
	struct frame frame = {
		.data = memcpy(pump->copy, copy->data, copy->length),
		.length = copy->length,
		.port = copy->port,
	};

	(void)bytes;
	count_event(&pump->lcore.counters, EVENT_FRAMES_RECEIVED);
	engine_receive(pump->lcore.engine, &frame, 1, pump->now_ns);
	dispatch(pump, &frame, ERRAND_OVERHEAR);
	return ++pump->copies_this_turn < BURST ? 0 : -EAGAIN;
}

void pump_wake(struct lcore *lcore)
{
	eventfd_write(((struct pump *)lcore)->bell, 1);
}

static void flush(struct pump *pump)
{
	for (; pump->unposted; pump->unposted &= pump->unposted - 1) {
		struct pump *other = pump->station->pumps[__builtin_ctzll(pump->unposted)];

		pump->lcore.crowds_a_ring |= mailbox_post(other->mail_from[pump->lcore.index]);
		if (other->is_asleep && atomic_exchange(&other->is_asleep, false))
			pump_wake(&other->lcore);
	}
	for (unsigned i = 0; i < pump->source_count; i++)
		queue_flush(pump->sources[i].queue);
}

/* One burst from every source, so that none starves another. */
static bool take_turn(struct lcore *lcore, uint64_t now_ns)
{
	struct pump *pump = (struct pump *)lcore;
	unsigned frames = 0;

	pump->now_ns = now_ns;
	pump->copies_this_turn = 0;
	if (pump->copies)
		ring_buffer__consume(pump->copies);
	for (unsigned i = 0; i < pump->source_count; i++)
		frames += read_queue(pump, &pump->sources[i]);
	for (uint8_t other = 0; other < lcore->lcore_count; other++)
		if (other != lcore->index)
			frames += read_mail(pump, pump->mail_from[other]);

	bool has_worked = engine_advance(lcore->engine, now_ns);
	flush(pump);
	return frames + pump->copies_this_turn > 0 || has_worked;
}

static uint64_t time_to_sleep_ns(const struct pump *pump)
{
	uint64_t deadline_ns = engine_next_deadline(pump->lcore.engine);
	uint64_t sleep_ns = deadline_ns - MIN(deadline_ns, pump->now_ns);

	for (uint8_t other = 0; other < pump->lcore.lcore_count; other++)
		if (other != pump->lcore.index && mailbox_waiting(pump->mail_from[other]))
			return 0;
	for (unsigned i = 0; i < pump->source_count; i++)
		if (queue_is_sending(pump->sources[i].queue))
			return MIN(sleep_ns, SEND_AGAIN_NS);
	return sleep_ns;
}

/* We say that we sleep and then look for mail; a sender posts and then looks. One of us sees. */
static void sleep_until_needed(struct lcore *lcore)
{
	struct pump *pump = (struct pump *)lcore;

	pump->is_asleep = true;

	uint64_t sleep_ns = time_to_sleep_ns(pump);
	struct timespec timeout = {(time_t)(sleep_ns / NS_PER_S), (long)(sleep_ns % NS_PER_S)};

	rte_rcu_qsbr_thread_offline(lcore->shared->readers, lcore->index);
	ppoll(pump->watched, pump->watched_count, &timeout, NULL);
	rte_rcu_qsbr_thread_online(lcore->shared->readers, lcore->index);
	pump->is_asleep = false;
	if (pump->watched[0].revents)
		eventfd_read(pump->bell, &(eventfd_t){0});
}

void pump_run(struct lcore *lcore)
{
	lcore_loop(lcore, take_turn, sleep_until_needed, QUIET_BEFORE_SLEEP_NS);
}

static void watch(struct pump *pump, int descriptor)
{
	pump->watched[pump->watched_count++] = (struct pollfd){.fd = descriptor, .events = POLLIN};
}

static void take_queues(struct pump *pump, const struct engine_settings *engine, uint8_t port)
{
	const struct attachment *attachment = &pump->station->ports[port];

	for (unsigned number = engine->lcore; number < attachment->queue_count;
	     number += engine->settings->lcore_count) {
		pump->sources[pump->source_count++] = (struct source){
			attachment->queues[number], port, number < attachment->sending_count};
		watch(pump, attachment->queues[number]->descriptor);
	}
	if (engine->lcore < attachment->sending_count)
		pump->senders[port] = attachment->queues[engine->lcore];
}

static bool create_mailboxes(struct pump *pump, uint8_t own, uint8_t lcore_count)
{
	uint32_t capacity =
		MAX(rte_align32prevpow2(LETTERS_INTO_AN_LCORE / lcore_count), LEAST_LETTERS);

	for (uint8_t other = 0; other < lcore_count; other++) {
		if (other == own)
			continue;
		pump->mail_from[other] = table_allocate(
			1, sizeof(struct mailbox) + capacity * sizeof(struct letter));
		if (!pump->mail_from[other])
			return false;
		pump->mail_from[other]->capacity = capacity;
	}
	return true;
}

struct lcore *pump_create(struct pump_station *station, struct engine_settings *engine)
{
	struct pump *pump = station->pumps[engine->lcore] = table_allocate(1, sizeof(*pump));

	if (!pump)
		return NULL;
	pump->station = station;
	pump->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	watch(pump, pump->bell);
	for (uint8_t port = 0; port < engine->settings->port_count; port++)
		take_queues(pump, engine, port);
	if (engine->lcore == 0) {
		pump->copies = ring_buffer__new(station->gate.copies, overhear, pump, NULL);
		if (!pump->copies)
			return NULL;
		watch(pump, station->gate.copies);
	}
	engine->output = (struct frame_output){pump, output_take_buffer, output_send, NULL};
	if (pump->bell < 0 || !create_mailboxes(pump, engine->lcore, engine->settings->lcore_count))
		return NULL;
	return &pump->lcore;
}

void pump_destroy(struct pump *pump)
{
	if (!pump)
		return;
	for (unsigned other = 0; other < SETTINGS_MAX_LCORES; other++)
		table_free(pump->mail_from[other]);
	ring_buffer__free(pump->copies);
	close(pump->bell);
	table_free(pump);
}
