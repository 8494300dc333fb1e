/*
 * The files of `control.state_dir`. They are reached through a descriptor, so the control plane
 * needs no right to the directories above. All but the first return 0 or an errno.
 */
#pragma once

#include <limits.h>

#include "controlplane/config/config.h"
#include "controlplane/state/format.h"

#define STATE_SUFFIX ".state"

/*
 * For the supervisor: creates the directory, locks it for as long as the descriptor is open, and
 * gives it to `control.user`. Logs one line and returns -1 on failure.
 */
int state_directory_open(const struct config *config);

int state_file_read(int directory, const char *name, struct state_image *image);
/* Durable when it returns. Whatever happens, the name holds the old bytes or the new. */
int state_file_replace(int directory, const char *name, const struct state_image *image);
/* Renames it to a name that is free. */
int state_file_set_aside(int directory, const char *name, char aside[NAME_MAX]);
