/* The dataplane's part in a round of leasing. For one thread alone, which is not an lcore. */
#pragma once

#include "admit/purses.h"
#include "common/span.h"

struct judge;

/* NULL while no policy has had a rule of the fleet. */
struct purses *judge_purses(const struct judge *judge);

/*
 * Carries out the struct lease_order in `body`, and returns the number of reports, or -1 for a bad
 * order. `purses` may be NULL.
 */
int leases_obey(struct purses *purses, struct span body, uint64_t now_ns,
		struct purse_report reports[FLEET_SEATS]);
