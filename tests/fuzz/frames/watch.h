/* What must hold of every packet that leaves the box, whatever the script does. */
#pragma once

#include "harness/scene.h"

/* After this, no address has proved a cookie. */
void watch_begin(void);
/* The client has seen its cookie, and may prove it. */
void watch_trust(const struct address *client);
/* All frames so far have been dealt with, so none of them can excuse a later answer. */
void watch_settle(void);
