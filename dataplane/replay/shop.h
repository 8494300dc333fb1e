/* Stands in for every server of every pool: it reads each request, and answers an empty 200. */
#pragma once

#include "replay/wire.h"

struct shop {
	struct wire *wire;
	uint64_t delay_ns; /* from a request's end to its reply */
};

/* It is always well, and need not give the status that a health check wants. */
void shop_adapt_policy(struct policy *policy);

/* For the wire's `accept`, with a shop as the context. */
struct peer *shop_accept(void *shop);
