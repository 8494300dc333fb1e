#include "harness/scene.h"

#include <stdlib.h>

#define OUTBOX_PACKETS 2048
#define MAX_QUESTIONS 32
#define LONGEST_LIFE_NS (3600 * NS_PER_S)

struct scene scene;

static struct {
	struct packet packet;
	char payload[FRAME_ROOM_BYTES];
	bool is_taken;
} outbox[OUTBOX_PACKETS];
static uint64_t oldest;

static struct {
	struct packet packet;
	struct network_scratch scratch;
} answers[MAX_QUESTIONS];
static unsigned answer_count;

static bool traces;

static void trace(const char *what, const struct packet *packet)
{
	if (!traces)
		return;
	printf("%12.6f %-4s ", (double)scene_now() / NS_PER_S, what);
	packet_print(stdout, packet);
}

static void collect(void *context, const struct packet *packet)
{
	struct address target;

	(void)context;
	if (!scene.neighbours_are_silent && network_asks_for(packet, &target)) {
		CHECK(answer_count < MAX_QUESTIONS, "the box floods its neighbours with questions");
		answers[answer_count].packet = network_neighbour_answer(
			packet, network_mac(&target), &answers[answer_count].scratch);
		answer_count++;
		return;
	}
	size_t slot = scene.packets_sent++ % OUTBOX_PACKETS;

	trace("out", packet);
	if (scene.watch)
		scene.watch(packet);
	if (scene.packets_sent - oldest > OUTBOX_PACKETS)
		oldest++;
	outbox[slot].is_taken = false;
	outbox[slot].packet = *packet;
	outbox[slot].packet.payload.data = outbox[slot].payload;
	*span_put(outbox[slot].payload, packet->payload) = '\0';
}

static void settle(void)
{
	box_poll(scene.box);
	while (answer_count) {
		box_offer(scene.box, &answers[--answer_count].packet);
		box_poll(scene.box);
	}
}

void scene_open(struct box_options options)
{
	traces = getenv("RUSHGATE_TRACE");
	options.on_packet = collect;
	scene.box = box_create(&options);
	scene_wait(0);
}

void scene_restart(struct box_options options)
{
	options.on_packet = collect;
	box_restart(scene.box, &options);
	scene_forget();
	scene_wait(0);
}

void scene_close(void)
{
	if (scene.box)
		box_destroy(scene.box);
	scene = (struct scene){0};
	oldest = answer_count = 0;
}

void scene_send(const struct packet *packet)
{
	trace("in", packet);
	box_offer(scene.box, packet);
	settle();
}

void scene_send_frame(uint8_t port, const uint8_t *bytes, size_t length)
{
	box_offer_frame(scene.box, port, bytes, length);
	settle();
}

bool scene_step(uint64_t limit_ns)
{
	uint64_t deadline_ns = box_next_deadline(scene.box);

	box_run_until(scene.box, MIN(deadline_ns, limit_ns));
	settle();
	return deadline_ns <= limit_ns;
}

void scene_wait(uint64_t duration_ns)
{
	for (uint64_t limit_ns = scene_now() + duration_ns; scene_step(limit_ns);)
		continue;
}

void scene_drain(void)
{
	uint64_t limit_ns = scene_now() + LONGEST_LIFE_NS;

	while (!box_is_drained(scene.box) && scene_step(limit_ns))
		continue;
	box_check_drained(scene.box);
}

const struct packet *scene_take_if(bool (*matches)(const struct packet *, const void *),
				   const void *context)
{
	while (oldest < scene.packets_sent && outbox[oldest % OUTBOX_PACKETS].is_taken)
		oldest++;
	for (uint64_t i = oldest; i < scene.packets_sent; i++) {
		size_t slot = i % OUTBOX_PACKETS;

		if (!outbox[slot].is_taken &&
		    (!matches || matches(&outbox[slot].packet, context))) {
			outbox[slot].is_taken = true;
			return &outbox[slot].packet;
		}
	}
	return NULL;
}

const struct packet *scene_take(void)
{
	return scene_take_if(NULL, NULL);
}

void scene_forget(void)
{
	oldest = scene.packets_sent;
}
