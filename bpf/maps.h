/* The gate's maps. The dataplane fills `rules` and sizes the lists before it loads the program. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "bpf/layout.h"

#define INLINE static inline __attribute__((always_inline))
/* The verifier checks a global function once, and not again for every path that leads to it. */
#define VERIFIED_ALONE __attribute__((noinline))

const volatile struct gate_rules rules SEC(".rodata.rules");

#define MAPPED_ARRAY(name, element, count)         \
	struct {                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);  \
		__uint(map_flags, BPF_F_MMAPABLE); \
		__uint(max_entries, count);        \
		__type(key, uint32_t);             \
		__type(value, element);            \
	} name SEC(".maps") /* NOLINT(bugprone-macro-parentheses) */

MAPPED_ARRAY(state, struct gate_state, 1);
MAPPED_ARRAY(lines, struct gate_line, 1);
MAPPED_ARRAY(regions, struct gate_region, GATE_LIST_COUNT * 2 * GATE_REGIONS_PER_EDITION);
MAPPED_ARRAY(blocks, uint64_t, 2 * GATE_BLOCK_WORDS_PER_EDITION);

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, (GATE_MAX_PORTS) * (GATE_MAX_QUEUES));
	__type(key, uint32_t);
	__type(value, uint32_t);
} sockets SEC(".maps");

#define COPIES_BYTES (1 << 20)

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, COPIES_BYTES);
} copies SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, GATE_COUNTER_COUNT);
	__type(key, uint32_t);
	__type(value, uint64_t);
} counters SEC(".maps");

INLINE void *element_of(void *map, uint32_t index)
{
	return bpf_map_lookup_elem(map, &index);
}

INLINE enum xdp_action counted(enum gate_counter counter, enum xdp_action action)
{
	uint64_t *total = element_of(&counters, counter);

	if (total)
		++*total;
	return action;
}
