/* The judge's reasons, in words. Nothing here writes to a table. */
#pragma once

#include "admit/admit.h"
#include "common/observing.h"

/* Fills in all of the decision but its verdicts. `request->http` may be NULL. */
void admit_identify(const struct judge *judge, struct admit_workspace *workspace,
		    const struct admit_request *request, uint16_t route, struct decision *decision);

/* `bytes` are a whole request as a client would send it. */
void admit_explain(struct judge *judge, struct admit_workspace *workspace,
		   const struct explain_question *question, struct span bytes, uint64_t now_ns,
		   struct explanation *explanation);
