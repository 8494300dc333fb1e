/*
 * What the CLI and the control plane say to each other. The CLI sends one request. The answer is
 * lines of JSON: any number of {"row": ...}, then one with a "result", an "error" or both.
 */
#pragma once

#include "common/observing.h"

#define REQUEST_MAGIC 0x52470003u /* its low half is the version */
#define REQUEST_MAX_BODY_BYTES (1u << 20)

enum request_kind {
	REQUEST_STATUS,
	REQUEST_STATS,
	REQUEST_BLOCK,
	REQUEST_UNBLOCK,
	REQUEST_LIST_BLOCKED,
	REQUEST_SELL_OUT,
	REQUEST_RESTOCK,
	REQUEST_LIST_SOLD_OUT,
	REQUEST_BLOCK_USER,
	REQUEST_UNBLOCK_USER,
	REQUEST_LIST_STOCK,
	REQUEST_RELOAD,
	REQUEST_BUSIEST,
	REQUEST_EXPLAIN, /* its body is a struct explain_request */
	REQUEST_CAPTURE, /* its body is a struct capture_question */
	REQUEST_LEAVE,
	REQUEST_JOIN,
	REQUEST_DRAIN,
	REQUEST_UNDRAIN,
	REQUEST_SHED,
	REQUEST_UNSHED,
	REQUEST_KIND_COUNT
};

struct request {
	uint32_t magic;
	uint32_t kind;
	uint64_t duration_ms; /* of a block; 0 for good */
	uint8_t argument_length;
	char argument[POLICY_MAX_ITEM_BYTES]; /* an address, a CIDR or an item, as typed */
	uint64_t body_length;                 /* of what follows */
};

/* The HTTP request follows. Without a service in the question, the URL's host and port choose. */
struct explain_request {
	struct explain_question question;
	uint16_t port; /* 0: any */
	uint8_t states_port;
	SHORT_TEXT(UINT8_MAX) host;
};

static inline struct span request_argument(const struct request *request)
{
	return (struct span){request->argument, request->argument_length};
}
