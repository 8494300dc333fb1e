/*
 * Requests that Rushgate answers itself and no rule judges: CORS preflights, and plain HTTP on a
 * route that redirects. They spend nothing. A blacklisted client gets these answers too, or its
 * browser could not read the refusal that follows.
 */
#pragma once

#include "admit/admit.h"

/* For a request that has been through admit_route. If true, `answer` takes the ruling's place. */
bool own_answer_to_routed(const struct judge *judge, struct admit_workspace *workspace,
			  const struct admit_request *request, const struct admit_case *routed,
			  struct ruling *answer);

/* The same for any request, which is routed only if need be. */
bool own_answer(const struct judge *judge, struct admit_workspace *workspace,
		const struct admit_request *request, bool is_secure, struct ruling *answer);
