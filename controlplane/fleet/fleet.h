/*
 * Runs the rounds of leasing, one after another, while the policy has a rule with `scope: fleet`.
 * When they fail, leases lapse by themselves and each box is left with its even share.
 */
#pragma once

#include <jansson.h>

#include "controlplane/metrics/exposition.h"

struct controlplane;
struct fleet;

struct fleet *fleet_start(struct controlplane *plane, int state_directory);
/* Before it serves. Until it hears the number of boxes, its share of a rule is the whole. */
void fleet_greet_dataplane(const struct fleet *fleet);

/* For `status`. */
json_t *fleet_describe(const struct fleet *fleet);
void fleet_add_warnings(const struct fleet *fleet, json_t *warnings);
void fleet_expose(const struct fleet *fleet, struct exposition *exposition);
