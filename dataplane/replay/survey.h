/*
 * A first pass over the capture, which decides whose clients are played, and to which service. A
 * capture of an ordinary server also holds its databases, upstreams and administrators.
 */
#pragma once

#include "replay/capture.h"

/* Lists the servers in the capture's outcome. */
void survey_capture(struct capture *capture, const struct replay_order *order,
		    const struct policy *policy);

/* A segment's receiver, if that is played; or NULL. */
const struct replay_server *survey_server(const struct replay_outcome *outcome,
					  const struct flow *flow);
