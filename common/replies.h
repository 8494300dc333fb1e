/* Finds and checks the replies in a policy. */
#pragma once

#include "common/policy.h"

/* The route's own reply of that kind, or else the general one. `route` may be INDEX_GONE. */
const struct policy_reply *policy_reply_for(const struct policy *policy, uint16_t route,
					    enum reply_kind kind);

uint16_t policy_reply_status(const struct policy *policy, const struct policy_reply *reply);

/* For a policy from another process, whose own counts are already known to be in range. */
bool policy_replies_are_valid(const struct policy *policy);
