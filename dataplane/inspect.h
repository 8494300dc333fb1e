/* The dataplane's part of `rushgate doctor`: the checks of a start, with nothing opened or changed.
 */
#pragma once

#include <stdbool.h>

/* See common/checkup.h. False if the file holds no valid question. */
bool inspect_box(int file);
