/* Answers /metrics and /healthz, each from what the dataplane says when it is asked. */
#pragma once

#include "controlplane/controlplane.h"

/* `listener` is from listener_open. */
void metrics_start(struct controlplane *plane, int listener);
