/* Opens the verdict log. The supervisor does that, since the control plane may lack the right to.
 */
#pragma once

#include "controlplane/config/config.h"

/* Creates the file and its folder if need be, to append to it. -1 comes with `problem`. */
int log_file_open(const char *path, char problem[CONFIG_MESSAGE_BYTES]);
