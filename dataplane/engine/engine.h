/*
 * The whole packet path of one lcore. Frames and the time go in; frames and the next deadline come
 * out. An engine does no I/O, reads no clock, allocates only when created, and belongs to one
 * thread. The engines of a box share nothing but the judge and the lists. OpenSSL, where a service
 * has TLS, is the exception to both rules: see tls/channel.h.
 */
#pragma once

#include "admit/admit.h"
#include "observe/sampler.h"
#include "observe/tap.h"

#define ENGINE_MAX_BURST 32

/* What a burst goes through, in order. */
#define ENGINE_STAGES(X)                                                  \
	X(SORT, "headers")                                                \
	X(SCREEN, "blacklist")                                            \
	X(SYNS, "SYNs")                                                   \
	X(EXAMINE, "examine") /* sums, cookies, the head and its route */ \
	X(DELIVER, "deliver") /* to the judge, or to a connection */      \
	X(PROXY, "proxy")

enum engine_stage {
#define X(id, title) STAGE_##id,
	ENGINE_STAGES(X)
#undef X
	STAGE_COUNT
};

struct engine;
struct pages;
struct terminators;

/* What the pointers name must outlive the engine. */
struct engine_settings {
	const struct settings *settings;
	const struct policy *policy;
	const struct lists *lists;
	struct judge *judge;
	struct pages *pages;               /* optional: the cache */
	const struct hash_key *secret;     /* the same for every engine of the box */
	const struct hash_key *cookie_key; /* optional: that of the kernel, when it answers SYNs */
	struct counters *counters;         /* this lcore's own */
	struct sample_ring *sample_rings;  /* optional, as are taps: one for each lcore */
	struct tap *taps;
	bool samples_every_request;
	struct terminators *terminators; /* optional: without them, TLS clients are reset */
	uint8_t lcore;                   /* from 0 to settings->lcore_count - 1 */
	struct port_traits ports[SETTINGS_MAX_PORTS];
	struct frame_output output;
	frame_to_host *to_host; /* optional, for ports with a tap */
	/* Optional, for a driver that times the stages. It gets the output's context. */
	void (*end_stage)(void *context, enum engine_stage stage);
};

/* NULL when memory is short. */
struct engine *engine_create(const struct engine_settings *settings);
void engine_destroy(struct engine *engine);

/* Handles up to ENGINE_MAX_BURST frames and sets the fate of each. Time never goes back. */
void engine_receive(struct engine *engine, struct frame *frames, unsigned count, uint64_t now_ns);

/*
 * Does what is due. Cheap when nothing is, so a polling driver calls it on every turn. True if it
 * worked on a TLS handshake, which makes the turn a busy one.
 */
bool engine_advance(struct engine *engine, uint64_t now_ns);

/*
 * Called on every turn once the box is to stop. From the first call SYNs are reset, and connections
 * end with their requests. True once none is left; `timeouts.stop` resets those that last longer.
 */
bool engine_wind_down(struct engine *engine, uint64_t now_ns);

/* When engine_advance may next have work, for a driver that sleeps or skips time. */
uint64_t engine_next_deadline(const struct engine *engine);
