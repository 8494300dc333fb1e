/*
 * `rushgate run`: holds the sockets and the configuration, starts the control plane and the
 * dataplane, and replaces either when it ends. They die with it.
 */
#pragma once

#include "controlplane/config/config.h"

/* Returns the exit status: 0 after SIGTERM or SIGINT, 1 if the gateway never came to serve. */
int supervisor_run(struct config *config, const char *socket_path);

/* Replaces this process with the dataplane that lies beside it, or exits 1. */
_Noreturn void supervisor_become_dataplane(const char *argument);
