/* `driver: dpdk`. */
#pragma once

#include "port/driver.h"

/* Starts DPDK and every port. Logs one line and returns NULL on failure. Borrows `settings`. */
struct driver *dpdk_open(const struct settings *settings);
