/*
 * One engine and its generator, which take turns on one thread. Frames are copied in and out as a
 * driver would, but the clock runs only while the engine does.
 */
#pragma once

#include "engine/engine.h"
#include "load/proxied.h"

struct rig {
	struct memif link;
	struct crowd crowd;
	struct backend backend;
	struct engine *engine;
	struct sample_ring *samples;
	struct counters counters;

	uint64_t engine_ns;
	bool times_stages; /* which slows the engine a little */
	uint64_t stage_began_ns;
	uint64_t stage_ns[STAGE_COUNT];

	unsigned sent_count;
	struct frame sent[4 * ENGINE_MAX_BURST];
	/* An odd number of lines each, so that their first lines spread over the cache. */
	_Alignas(CACHE_LINE_BYTES) uint8_t buffers[5 * ENGINE_MAX_BURST][27 * CACHE_LINE_BYTES];
};

/* `settings` lacks only what belongs to one lcore. Exits when memory is short. */
struct rig *rig_create(struct engine_settings settings, const struct crowd *crowd);
