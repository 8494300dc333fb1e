/*
 * The gate's copies of the blacklist and the allowlist, laid out as bpf/layout.h says. They lie in
 * the kernel's memory, mapped into ours. One thread writes, while the gate reads on any CPU.
 */
#pragma once

#include "admit/key_set.h"
#include "admit/lists.h"
#include "bpf/layout.h"
#include "common/succession.h"

struct kernel_lists {
	uint64_t secrets[2];
	volatile struct gate_state *state;
	struct gate_region *regions;
	uint64_t *blocks;
	struct key_set editions[GATE_LIST_COUNT][2];
};

/* Fills in the rules' tables and secrets. */
void kernel_lists_plan(struct gate_rules *rules, const struct table_sizes *sizes);

/* Over zeroed maps. */
void kernel_lists_init(struct kernel_lists *lists, const struct gate_rules *rules,
		       struct gate_state *state, struct gate_line *lines,
		       struct gate_region *regions, uint64_t *blocks);
/* Replaces the backends, gateways and trusted proxies, which the gate never drops. */
void kernel_lists_befriend(struct kernel_lists *lists, const struct settings *settings,
			   const struct policy *policy, const struct departed *departed);

/* The twins of those in admit/lists.h, for the two lists of addresses. No reader need finish. */
void kernel_lists_edit(struct kernel_lists *lists, enum list_id list, enum list_edit edit,
		       const struct prefix *prefix);
void kernel_lists_clear_spare(struct kernel_lists *lists, enum list_id list);
void kernel_lists_publish_spare(struct kernel_lists *lists, enum list_id list);

/* Once the lists are complete: the gate starts to drop, and to answer SYNs. */
void kernel_lists_enforce(struct kernel_lists *lists);
/* Leaves every frame to the engine again. */
void kernel_lists_stand_down(struct kernel_lists *lists);

/* For a capture: the gate leaves to the engine every frame from or to `watched`. NULL ends that. */
void kernel_lists_watch(struct kernel_lists *lists, const struct prefix *watched);

static inline struct gate_address gate_address_of(const struct address *address)
{
	return (struct gate_address){be64toh(address->halves[0]), be64toh(address->halves[1])};
}
