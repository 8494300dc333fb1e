/* Where the configuration and the host disagree in a way that may be meant, or may pass. */
#pragma once

#include "bpf/layout.h"
#include "common/policy.h"
#include "common/settings.h"
#include "common/warnings.h"

void clashes_warn(const struct gate_port ports[GATE_MAX_PORTS], const struct settings *settings,
		  const struct policy *policy, struct warnings *warnings);
