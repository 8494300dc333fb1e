/* What a shared cache may do with a request and its reply (RFC 9111). It holds no pages itself. */
#pragma once

#include "common/hash.h"
#include "http/head.h"

/* A bodiless GET or HEAD for a whole page, without Authorization. */
bool http_may_use_cache(const struct http_request *request);

/* Keeps the backend from answering one client's conditions when everybody needs the page. */
void http_withhold_conditions(struct http_head *head);

/* Whether If-None-Match names the reply's ETag. */
bool http_client_has(const struct http_request *request, const struct http_response *response);

/* Whether a reply's field is Cache-Control, or one of its kind that addresses a CDN. */
bool http_instructs_caches(struct span name);

#define HTTP_MAX_VARY_BYTES 255

/* The request fields that chose a reply, parted by commas. */
struct http_vary {
	uint8_t length;
	char names[HTTP_MAX_VARY_BYTES];
};

enum http_sharing {
	HTTP_SHARE_NEVER,
	HTTP_SHARE_NOW, /* with those who are waiting for it: an error, which may soon pass */
	HTTP_SHARE_AND_STORE,
};

struct http_terms {
	enum http_sharing sharing;
	bool is_public;
	struct http_vary vary;
};

/* `client_header` is the service's. A reply that varies by it, or by what we add, is not shared. */
void http_read_terms(const struct http_response *response, struct span client_header,
		     struct http_terms *terms);

/* Adds to a key all that a trusted proxy says of the request, but for the client's address. */
uint64_t http_proxied_key(const struct hash_key *key, uint64_t page_key, struct span client_header,
			  const struct http_head *request);

/* The key of the request's variant of a page. Without any names it is `page_key`. */
uint64_t http_variant_key(const struct hash_key *key, uint64_t page_key,
			  const struct http_vary *vary, const struct http_head *request);
