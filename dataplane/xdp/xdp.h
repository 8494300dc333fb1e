/* `driver: xdp`: the engine on ordinary interfaces, which the host goes on using. */
#pragma once

#include "port/driver.h"

/*
 * Loads the gate and attaches it to every port, in at most `spare_bytes` of memory. Borrows
 * `settings`, and fits their MTUs and source ports to the host. Logs one line and returns NULL on
 * failure.
 */
struct driver *xdp_open(struct settings *settings, const struct policy *policy, size_t spare_bytes);
