/* The key `scope`, of a limit and of `stock`. */
#pragma once

#include "controlplane/config/values.h"

/* Into a struct policy_limit, after its other keys. */
void read_limit_scope(const struct value *value, void *target);
/* Into a struct stock_rule that is part of a struct route_rules. */
void read_stock_scope(const struct value *value, void *target);
/* Into a struct redis_config. */
void read_fleet_size(const struct value *value, void *target);

/* Once every service has been read. */
void name_fleet_rules(struct policy *policy);
