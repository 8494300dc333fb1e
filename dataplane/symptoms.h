/* Drops that mean a wrong setting outside Rushgate. Each is warned of for as long as it goes on. */
#pragma once

#include "common/counters.h"
#include "common/warnings.h"

#define SYMPTOM_LASTS_MS 10000

/* Starts zeroed. */
struct symptoms {
	uint64_t drops[DROP_COUNT];
	int64_t lasts_until_ms[DROP_COUNT];
};

void symptoms_warn(struct symptoms *symptoms, const struct counters *total, int64_t now_ms,
		   struct warnings *warnings);
