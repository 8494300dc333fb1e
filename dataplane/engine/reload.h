/*
 * One change of policy, from its preparation on the control thread to its end on the lcores.
 *
 * Each engine switches between two bursts. Then, a few at a time, it brings its sessions up to date
 * and converts buckets whose limits changed. Reloads come one after another, never together.
 */
#pragma once

#include <stdatomic.h>

#include "common/succession.h"
#include "engine/engine.h"

struct reload {
	struct succession succession;
	struct judge *judge; /* of the new policy */
	struct reload *earlier;
	uint8_t lcore_count;
	atomic_uint switched, finished; /* engines */
};

/*
 * On success it owns `former`, the policy in force, and `earlier`, the last reload or NULL. Its
 * judge is the caller's, in place of `judge`, which the caller destroys once the reload has
 * finished. NULL, with nothing changed, when memory is short.
 */
struct reload *reload_prepare(struct reload *earlier, struct policy *former, struct judge *judge,
			      const struct policy *policy, uint8_t lcore_count);

/* One short step, on the engine's own thread. False if it had nothing to do for now. */
bool engine_reload(struct engine *engine, struct reload *reload, uint64_t now_ns);

static inline bool reload_has_finished(const struct reload *reload)
{
	return reload->finished == reload->lcore_count;
}

/* After the last reload has finished: frees what no session needs. True if that leaves nothing. */
bool reload_collect(struct reload *last);
/* With all earlier ones, once no engine runs. */
void reload_destroy(struct reload *last);
