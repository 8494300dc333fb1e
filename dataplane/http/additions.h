/* Writes a backend's final reply head for the client, with the lines that Rushgate adds to it. */
#pragma once

#include "http/forward.h"

/* What a service with `cors` says in place of the backend's own Access-Control fields. */
struct http_cors_addition {
	bool applies;
	struct span origin; /* empty unless it is allowed */
	struct span allowance;
	struct span exposed;
};

struct http_token_addition {
	struct span text; /* empty if there is none */
	struct span name;
	bool is_cookie;
	bool is_secure;
	bool crosses_sites; /* other origins may send credentials */
	uint32_t ttl_s;
};

struct http_additions {
	struct http_cors_addition cors;
	struct http_token_addition token;
	bool is_from_cache;
	uint32_t age_s;
};

/* In place of http_forward_response, and with the same room. */
size_t http_forward_with_additions(char *out, const struct http_response *response,
				   const struct http_recipient *recipient,
				   const struct http_additions *additions);
