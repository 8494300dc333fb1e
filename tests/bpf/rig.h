/*
 * The gate, loaded into the kernel and attached to nothing, beside an engine with the same
 * configuration, lists and cookie key. Frames reach the gate through BPF_PROG_TEST_RUN.
 */
#pragma once

#include "engine/engine.h"
#include "harness/network.h"
#include "unit/unit.h"
#include "xdp/gate.h"

#define PROXY_IPV4 "198.19.200.7"
#define PROXY_IPV6 "2001:db8:f::7"

/* Zero means a default throughout. The strings are YAML, with a comma after each element. */
struct rig_options {
	const char *port_keys;
	const char *top_keys;
	const char *more_listeners;
	bool engine_answers_syns;
	bool host_shares_addresses;
	bool lists_are_incomplete;
};

enum way {
	DROPPED,
	ANSWERED,
	TO_ENGINE,
	TO_HOST,
	TO_BOTH,
};

struct wire_frame {
	uint8_t bytes[2 * FRAME_ROOM_BYTES];
	size_t length;
};

/* cmocka's group setup: needs root, and moves the process into an empty network namespace. */
int rig_prepare(void **state);
int rig_finish(void **state);

/* There is one rig at a time: this replaces it. */
void rig_start(struct rig_options options);

/* The gate alone follows another policy. `departed` may be NULL. */
void rig_reload(struct rig_options options, const struct departed *departed);

struct wire_frame frame_of(const struct packet *packet);
/* A SYN for the service, with the options that the gate reads. */
struct packet syn_from(struct address client);

/* Leaves an answer in the frame, and checks that nothing else changes it. */
enum way gate_run(struct wire_frame *frame);
enum way gate_way(struct packet packet);
/* Runs the gate on the frame many times, while nobody reads its copies. */
void gate_flood(struct packet packet, int count);
struct counters gate_counters(void);

/* Whether the engine writes a reply over the frame. */
bool engine_run(struct wire_frame *frame, uint64_t now_ns);
/* Runs the gate. If it answers, checks that the engine would have sent the same bytes. */
enum way gate_run_beside_engine(struct wire_frame *frame);

/* These edit the engine's lists and the gate's alike. */
void rig_edit(enum list_id list, enum list_edit edit, struct prefix prefix);
void rig_clear_spare(enum list_id list);
void rig_publish_spare(enum list_id list);
void rig_enforce(void);
struct lists *rig_engine_lists(void);

struct prefix prefix_of(const char *text);
