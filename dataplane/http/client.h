/* Finds the client that a trusted proxy speaks for. */
#pragma once

#include "common/policy.h"
#include "http/head.h"

/*
 * The rightmost address in the service's client header that is not a trusted proxy. When there
 * is none, or the next entry cannot be read, the nearest address that could: at worst `peer`.
 */
struct address http_forwarded_client(const struct policy *policy,
				     const struct policy_service *service,
				     const struct http_request *request,
				     const struct address *peer);

/* Whether a trusted proxy says that the client came over TLS. */
bool http_forwarded_securely(const struct http_head *head);

#define PROXY_PROTOCOL_MAX_BYTES 4096

/* Writes a version 2 header, of 52 bytes at most, and returns its length. */
size_t proxy_protocol_write(char *out, const struct socket_address *client,
			    const struct socket_address *listener);

/*
 * Reads a PROXY protocol header, version 1 or 2, from the start of a connection. COMPLETE sets
 * `length`, and sets `client` unless the header names none. INCOMPLETE costs a bounded amount.
 */
enum http_parse proxy_protocol_parse(struct span input, size_t *length, struct address *client);
