/* Leaves the control plane, which reads what Redis and the CLI send, no rights that it can spare.
 */
#pragma once

#include "controlplane/config/config.h"

/* Becomes `control.user`, if there is one, for good. Logs one line and returns false on failure. */
bool privileges_drop(const struct identity *identity);
