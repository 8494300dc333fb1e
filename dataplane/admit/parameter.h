/* The named parameters that a route requires. */
#pragma once

#include "admit/keys.h"

enum parameter_state {
	PARAMETER_IS_GOOD,
	PARAMETER_IS_ABSENT,
	PARAMETER_IS_AMBIGUOUS,
	PARAMETER_HAS_WRONG_LENGTH,
	PARAMETER_HAS_WRONG_FORMAT,
	PARAMETER_IS_OUT_OF_RANGE,
};

/* One that may yet come in the body is good so far, and sets `awaits_body`. */
enum parameter_state parameter_check(const struct key_reader *reader,
				     const struct policy_parameter *parameter, bool *awaits_body);
