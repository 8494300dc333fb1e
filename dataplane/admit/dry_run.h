/* Decides a case that meets a dry run: what the dry rules would refuse is admitted, and named. */
#pragma once

#include "admit/judge.h"

struct ruling dry_run_decide(struct judge *judge, struct admit_workspace *workspace,
			     const struct admit_case *prepared, enum admit_mode mode,
			     uint64_t now_ns);
