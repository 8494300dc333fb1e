/* The doctor's own checks. They speak as common/checkup.h says, with "; " before each remedy. */
#pragma once

#include "controlplane/config/config.h"

#define CPU_LIST_BYTES (SETTINGS_MAX_LCORES * sizeof(",1023"))

/* tuning.c: what only slows a gateway down. */
void check_tuning(const struct settings *settings);
/* Like "2,3". Returns `text`. */
const char *lcores_format(const struct settings *settings, char text[CPU_LIST_BYTES]);

#define PCI_ADDRESS_BYTES sizeof("00000:00:00.0")
/* False if the port names no PCI device. */
bool port_pci_address(const struct port_settings *port, char address[PCI_ADDRESS_BYTES]);

/* surroundings.c: the clock, files and sockets that the control plane needs. */
void check_surroundings(const struct config *config, const char *socket_path, bool is_running);

/* redis.c. Once a process. */
void check_redis(const struct redis_config *redis);
