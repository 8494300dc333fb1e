/* The metrics that the dataplane's answers give. */
#pragma once

#include "common/message.h"
#include "controlplane/metrics/exposition.h"

/* The policy is the one that the counters are numbered by. */
struct reading {
	const struct settings *settings;
	const struct policy *policy;
	const struct dataplane_state *state;
	const struct counters *counters;
};

void expose_reading(struct exposition *exposition, const struct reading *reading);
