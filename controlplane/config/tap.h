/* A port's `tap`. */
#pragma once

#include "controlplane/config/values.h"

/* Into a struct port_settings, after its driver and addresses. */
void read_tap(const struct value *value, void *target);
