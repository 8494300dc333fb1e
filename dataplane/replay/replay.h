/*
 * Plays a capture's clients through one engine, on the capture's clock.
 *
 *   capture -> conversations -> framer -> client <-> wire <-> engine
 *   segments   bytes in order   requests    shop <-> wire
 */
#pragma once

#include "common/replay.h"

/* It alters the policy. `changes` are as in an order's file, and the outcome starts zeroed. */
void replay_capture(int descriptor, const struct replay_order *order, struct policy *policy,
		    struct span changes, struct replay_outcome *outcome);
