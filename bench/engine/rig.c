#include "rig.h"

#include <err.h>

#include "common/memory.h"
#include "port/clock.h"

static void end_stage(void *context, enum engine_stage stage)
{
	struct rig *rig = context;

	if (!rig->times_stages)
		return;
	uint64_t now_ns = clock_now_ns();

	rig->stage_ns[stage] += now_ns - rig->stage_began_ns;
	rig->stage_began_ns = now_ns;
}

static uint8_t *take_buffer(void *context, uint8_t port)
{
	struct rig *rig = context;

	(void)port;
	if (rig->sent_count == ARRAY_LENGTH(rig->sent))
		return NULL;
	return rig->buffers[ENGINE_MAX_BURST + rig->sent_count];
}

static void send_frame(void *context, const struct frame *frame)
{
	struct rig *rig = context;

	rig->sent[rig->sent_count++] = *frame;
}

static struct frame receive(struct memif_region *region, uint8_t *buffer)
{
	unsigned slot = region->outward.tail % MEMIF_SLOTS;
	uint16_t length = (uint16_t)region->outward.descriptors[slot].length;

	memcpy(buffer, region->outward_buffers[slot], length);
	atomic_store_explicit(&region->outward.tail, region->outward.tail + 1,
			      memory_order_relaxed);
	return (struct frame){.data = buffer, .length = length};
}

static void transmit(struct memif_region *region, const struct frame *frame)
{
	unsigned slot = region->inward.tail % MEMIF_SLOTS;

	if (region->inward.tail == region->inward.head)
		errx(1, "the engine sent more than the link holds");
	memcpy(region->inward_buffers[slot], frame->data, frame->length);
	region->inward.descriptors[slot].length = frame->length;
	atomic_store_explicit(&region->inward.tail, region->inward.tail + 1, memory_order_relaxed);
}

static void serve_burst(struct rig *rig)
{
	struct memif_region *region = rig->link.region;
	struct frame frames[ENGINE_MAX_BURST];
	unsigned count = 0;

	for (; count < ENGINE_MAX_BURST && region->outward.tail != region->outward.head; count++)
		frames[count] = receive(region, rig->buffers[count]);

	uint64_t start_ns = rig->stage_began_ns = clock_now_ns();
	engine_receive(rig->engine, frames, count, start_ns);
	engine_advance(rig->engine, start_ns);
	rig->engine_ns += clock_now_ns() - start_ns;

	for (unsigned i = 0; i < count; i++)
		if (frames[i].fate == FRAME_REPLY)
			transmit(region, &frames[i]);
	for (unsigned i = 0; i < rig->sent_count; i++)
		transmit(region, &rig->sent[i]);
	rig->sent_count = 0;
	rig->samples->ring.read = rig->samples->ring.written; /* as the control thread would */
}

static void serve(struct memif *link)
{
	while (link->region->outward.tail != link->region->outward.head)
		serve_burst(CONTAINER_OF(link, struct rig, link));
}

struct rig *rig_create(struct engine_settings settings, const struct crowd *crowd)
{
	struct rig *rig = table_allocate(1, sizeof(*rig));

	if (!rig)
		errx(1, "no memory for an lcore");
	rig->samples = &settings.sample_rings[settings.lcore];
	settings.counters = &rig->counters;
	settings.ports[0] = (struct port_traits){.mac = {SERVER_MAC}, .steers_flows = true};
	settings.output = (struct frame_output){rig, take_buffer, send_frame, NULL};
	settings.end_stage = end_stage;
	rig->engine = engine_create(&settings);
	if (!rig->engine)
		errx(1, "no memory for an engine");
	rig->crowd = *crowd;
	memif_connect_locally(&rig->link, serve);
	memif_discard(&rig->link);
	return rig;
}
