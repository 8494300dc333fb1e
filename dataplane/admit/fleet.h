/*
 * `scope: fleet` in the judge. Such a rule holds on this box as any other does, and a request that
 * passes it needs a token from the rule's purse besides.
 */
#pragma once

#include "admit/hearing.h"

struct inquiry;

/* Notes in the case what the next two need. */
void fleet_note(struct hearing *hearing, struct admit_workspace *workspace);

/* Each returns the ruling that it is given unless it has an objection. */
struct ruling fleet_check(const struct judge *judge, const struct admit_case *prepared,
			  struct ruling so_far, uint64_t now_ns);
/* Takes a token from each purse and each bucket, or from none. */
struct ruling fleet_spend(struct judge *judge, struct admit_workspace *workspace,
			  const struct admit_case *prepared, struct ruling admission,
			  uint64_t now_ns);

void explain_fleet(struct inquiry *inquiry);
