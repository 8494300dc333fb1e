/* Whom a service's `ban` rule holds to account for a request. */
#pragma once

#include "admit/judge.h"

struct offender {
	bool is_exempt;
	struct span user; /* empty: it is the client's address */
	uint64_t key;
};

struct offender offender_of(const struct judge *judge, const struct key_reader *reader,
			    uint64_t now_ns);
