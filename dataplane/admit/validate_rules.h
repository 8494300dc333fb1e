/* The part of validate_policy that covers common/policy_rules.h. */
#pragma once

#include "common/policy.h"

/* For a policy whose own counts and text length are good. */
bool validate_rules(const struct policy *policy);
