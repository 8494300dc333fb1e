/*
 * Whether structures that came over the control socket are safe to follow: every count, index,
 * enumerator and run of text lies where it must. Whether they make sense is for the control plane.
 */
#pragma once

#include "common/policy.h"
#include "common/settings.h"

bool validate_settings(const struct settings *settings);
/* `bytes` is how many arrived. */
bool validate_policy(const struct policy *policy, size_t bytes);
/* An entry of the blacklist or the allowlist. */
bool validate_list_prefix(const struct prefix *prefix);
