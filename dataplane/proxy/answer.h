/* What a session keeps of its request for the sake of the reply. It is part of the exchange. */
#pragma once

#include "admit/token.h"
#include "common/policy.h"
#include "http/forward.h"

struct own_reply {
	enum reply_kind kind;
	uint32_t retry_after_s;
	uint32_t body_sent;
	bool head_is_sent;
	int64_t opens_at_s;
	const struct policy_reply *text; /* once the head is sent, in the session's policy */
};

struct request_notes {
	uint64_t origin_mark; /* 0 unless its origin is allowed */
	uint64_t admitted_at_ns;
	struct token token;
};

struct proxy;
struct session;

/* forwarding.c. Each head lies in the proxy's scratch. */
struct span request_forwarded_head(struct proxy *proxy, struct session *session,
				   const struct http_request *request);
struct span answer_forwarded_head(struct proxy *proxy, struct session *session,
				  const struct http_response *response,
				  const struct http_recipient *recipient);
/* For the page that the session holds. */
struct span answer_stored_head(struct proxy *proxy, const struct session *session,
			       const struct http_response *response,
			       const struct http_recipient *recipient);
