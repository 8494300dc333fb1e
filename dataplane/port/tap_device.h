/* The kernel's end of a tap. It lasts as long as its descriptor, so it goes when the dataplane
 * does. */
#pragma once

#include "common/settings.h"
#include "net/frame.h"

/* Makes it, with the port's MAC and MTU. Logs one line and returns -1 on failure. */
int tap_device_open(const struct port_settings *port, const uint8_t mac[MAC_BYTES]);

/* Makes nothing. Logs one line and returns false if tap_device_open would fail. */
bool tap_device_is_possible(const struct tap_settings *tap);

void tap_device_set_carrier(int device, bool is_up);
