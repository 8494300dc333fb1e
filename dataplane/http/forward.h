/*
 * Writes a parsed head again for its next hop, always as HTTP/1.1. Hop-by-hop fields go, framing
 * is stated afresh, and every other line passes as it came.
 */
#pragma once

#include "common/address.h"
#include "http/head.h"

/* Each writer needs this much more room than the head it was given, and returns the length. */
#define HTTP_FORWARD_GROWTH_BYTES 4096

struct http_origin {
	struct address peer; /* who is appended to X-Forwarded-For */
	bool is_trusted;     /* keep what the request's own X-Forwarded-For and -Proto say */
	struct socket_address listener; /* the Host of a request that names none */
	struct span client_header; /* the service's: passes from a trusted peer, and no other */
	struct span user;          /* a verified one, or empty */
	bool is_secure;            /* the request came over TLS */
};

/*
 * A backend that expects no body with this method may leave it unread, and then take it for the
 * next request. So such a request is the last on its connection.
 */
bool http_body_may_go_unread(const struct http_request *request);

/* Drops Expect, which the gateway answers itself. The body keeps its framing. */
size_t http_forward_request(char *out, const struct http_request *request,
			    const struct http_origin *origin);

struct http_recipient {
	enum http_framing framing; /* of the body as the client will get it */
	bool is_http10;
	bool keep_alive;
};

/* Also for 1xx, where the recipient's framing and keep_alive do not apply. */
size_t http_forward_response(char *out, const struct http_response *response,
			     const struct http_recipient *recipient);

/* Writes the last chunk and the section, less the fields that a trailer must not carry. */
size_t http_forward_trailers(char *out, const struct http_head *trailers);
