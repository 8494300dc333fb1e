/* Reads what a browser says of the page behind a request (the Fetch standard's CORS protocol). */
#pragma once

#include "common/policy.h"
#include "http/head.h"

#define CORS_ORIGIN SPAN("origin")
#define CORS_ASKED_METHOD SPAN("access-control-request-method")
#define CORS_ASKED_HEADERS SPAN("access-control-request-headers")

static inline bool cors_applies(const struct policy_service *service)
{
	return service->cors.origins.count > 0;
}

/* The entry of the service's list that allows the head's origin, or NULL. */
const struct policy_origin *cors_origin_of(const struct policy *policy,
					   const struct policy_service *service,
					   const struct http_head *head);

/* The same entry once the head is gone. NULL for the mark 0, or if a reload has removed it. */
const struct policy_origin *cors_origin_marked(const struct policy *policy,
					       const struct policy_service *service, uint64_t mark);

bool cors_is_preflight(const struct policy_service *service, const struct http_request *request);

/* What one of our own replies gains for an allowed origin. */
static inline struct span cors_lines(const struct policy *policy,
				     const struct policy_service *service, enum reply_kind kind)
{
	return policy_span(policy, kind == REPLY_PREFLIGHT ? service->cors.preflight_lines
							   : service->cors.refusal_lines);
}
