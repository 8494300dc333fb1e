/* Empties the lcores' rings, oldest entry first. For the control thread alone. */
#pragma once

#include "observe/sampler.h"
#include "observe/tap.h"

/* Returns how many samples it put in `out`. */
unsigned drain_samples(struct sample_ring *rings, unsigned ring_count, struct sample *out,
		       unsigned room);

/* Writes frames as they follow a struct capture_answer, and returns their length in bytes. */
size_t drain_taps(struct tap *taps, unsigned tap_count, char *out, size_t room, bool *has_more);
