/* Takes the place of admit_weigh for a case that `has_rules`. */
#pragma once

#include "admit/judge.h"

void rules_weigh(const struct judge *judge, struct admit_workspace *workspace,
		 const struct admit_request *request, struct admit_case *prepared, uint64_t now_ns);
