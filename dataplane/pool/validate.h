/* Checks what the control plane sends about pools, before anything relies on it. */
#pragma once

#include "common/pool_messages.h"

/* The policy's counts and its pools' ranges have been checked. */
bool pools_are_valid(const struct policy *policy);
/* Copies a message's body, if it is sound. */
bool pool_orders_read(struct span body, struct pool_orders *orders);
