/* The dataplane's end of common/message.h. It runs on the main thread, which handles no frames. */
#pragma once

#include "box.h"

/*
 * Serves one control plane after another from `listener`, until `stop` becomes readable. Returns
 * false, with the reason logged, if the box could not be started.
 */
bool control_serve(struct box *box, int listener, int stop);
