/* Loads the XDP program of bpf/, and holds its maps. It attaches nothing. */
#pragma once

#include "xdp/kernel_lists.h"

struct bpf_object;

struct gate {
	struct bpf_object *object;
	int program;
	int sockets; /* by port * GATE_MAX_QUEUES + queue */
	int copies;  /* a ring buffer of `struct gate_copy` */
	struct hash_key cookie_key;
	struct kernel_lists lists;
	struct {
		void *start;
		size_t bytes;
	} mappings[4];
};

/* Fills in all that the settings decide. No address is the host's yet, and no SYN answered. */
void gate_plan(struct gate_rules *rules, const struct settings *settings);

/* The kernel memory that the planned lists take. */
size_t gate_bytes(const struct gate_rules *rules);

/* Fills a zeroed gate. Logs one line and returns false on failure; unload it either way. */
bool gate_load(struct gate *gate, const struct gate_rules *rules);
void gate_unload(struct gate *gate);

/* Gives a loaded gate the policy, at start and at each reload. `departed` may be NULL. */
void gate_follow(struct gate *gate, const struct settings *settings, const struct policy *policy,
		 const struct departed *departed);

void gate_count(const struct gate *gate, struct counters *total);
