/* The `pools` section, and the keys of a route that concern pools. See reader.h. */
#pragma once

#include "controlplane/config/values.h"

void read_pools(const struct value *value, void *unused);
/* A pool's name, into its uint16_t index. */
void read_pool_choice(const struct value *value, void *index);

/* Into an enum priority. */
void read_priority(const struct value *value, void *priority);
/* Into a struct policy_route, whose item and pool have been read. */
void read_hot(const struct value *value, void *target);
