/*
 * What the CLI and the control plane say to each other. The CLI sends one request. The answer is
 * lines of JSON: any number of {"row": ...}, then one with a "result", an "error" or both.
 */
#pragma once

#include "common/policy.h"

#define REQUEST_MAGIC 0x52470001u /* its low half is the version */

enum request_kind {
	REQUEST_STATUS,
	REQUEST_STATS,
	REQUEST_BLOCK,
	REQUEST_UNBLOCK,
	REQUEST_LIST_BLOCKED,
	REQUEST_SELL_OUT,
	REQUEST_RESTOCK,
	REQUEST_LIST_SOLD_OUT,
	REQUEST_RELOAD,
	REQUEST_KIND_COUNT
};

struct request {
	uint32_t magic;
	uint32_t kind;
	uint64_t duration_ms; /* of a block; 0 for good */
	uint8_t argument_length;
	char argument[POLICY_MAX_ITEM_BYTES]; /* an address, a CIDR or an item, as typed */
};

static inline struct span request_argument(const struct request *request)
{
	return (struct span){request->argument, request->argument_length};
}
