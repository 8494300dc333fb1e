/*
 * The part of a policy that says which rules have `scope: fleet`. Such a rule has a name that is
 * never 0, is the same on every box, and outlives a change of its rate. Only policy.h includes it.
 */
#pragma once

struct fleet_limit {
	uint64_t name; /* 0: the limit is this box's alone */
	uint8_t per_route;
	uint8_t per_item;
};

struct fleet_route {
	uint64_t name; /* 0 unless a request on this route meets a rule of the fleet */
	uint64_t stock_name;
};
