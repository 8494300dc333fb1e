/* Room for the one message that an lcore is working on. Nothing in it outlasts a step. */
#pragma once

#include "common/policy.h"
#include "http/forward.h"

struct proxy_scratch {
	char gathered[POLICY_MAX_HEAD_BYTES];
	char rewritten[POLICY_MAX_HEAD_BYTES + HTTP_FORWARD_GROWTH_BYTES];
	char body[POLICY_MAX_INSPECTED_BODY_BYTES];
};
