/* Lowers an item's stock for each admitted order, once the shop would have answered it. */
#pragma once

#include "common/replay.h"
#include "observe/sampler.h"
#include "replay/wire.h"

struct till {
	const struct replay_order *order;
	const struct policy *policy;
	struct lists *lists;
	struct wire *wire;
	struct replay_tally *tally;
	LIST_HEAD(, purchase) purchases; /* that the shop has yet to answer */
	struct sample_ring samples;      /* the engine puts every request here */
};

/* For the wire's `observe`, with a till as the context. */
void till_take_orders(void *context);
void till_finish(struct till *till);
