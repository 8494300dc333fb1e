/* Reads keys out of a request the way a backend would understand them. */
#pragma once

#include "common/policy.h"
#include "http/head.h"

/* Room for decoded values, which stay valid until the caller resets `used`. */
struct http_scratch {
	char *bytes;
	size_t used;
	size_t capacity;
};

enum http_lookup {
	HTTP_ABSENT,
	HTTP_FOUND,     /* the value may be empty */
	HTTP_AMBIGUOUS, /* two different values, input that cannot be read safely, or no scratch */
};

/*
 * The path that routes are compared with: percent-decoded, without dot segments, `;parameters`,
 * or doubled and trailing slashes. Case is kept. The root is "/". False if it cannot be read.
 */
bool http_normal_path(struct span path, struct http_scratch *scratch, struct span *normal);

/* The same for a path that needs no decoding and has no rival reading. False for any other. */
bool http_plain_path(struct span path, struct span *normal);

#define HTTP_RIVAL_READINGS 8
#define HTTP_INNER_SEPARATOR '\\' /* stands for one at which a rival reading does not part */

/*
 * What one family of backends makes of a path that http_normal_path has read, in the same form.
 * `reading` is below HTTP_RIVAL_READINGS. ABSENT if it has nothing to add to the others.
 */
enum http_lookup http_rival_path(struct span path, unsigned reading, struct http_scratch *scratch,
				 struct span *rival_path);

/* The host without its port or a trailing dot. Case is kept. */
struct span http_host_name(struct span host);

/* Whether the request has a body, and a Content-Type that this kind of source reads. */
bool http_body_has_source(const struct http_request *request, enum source_kind kind);

struct http_lookup_input {
	const struct http_request *request;
	struct span body; /* whole, without chunk framing */
	unsigned json_depth_limit;
};

/* For the named kinds of source; `name` is not empty. Of repeated cookies, the first counts. */
enum http_lookup http_lookup(const struct http_lookup_input *input, enum source_kind kind,
			     struct span name, struct http_scratch *scratch, struct span *value);

/* Whether the body has a stated length within `most_bytes`, and no type or text/plain. */
bool http_body_is_untyped(const struct http_request *request, size_t most_bytes);

/* For `form:` and `json:`: what a backend that ignores Content-Type would find in the body. */
enum http_lookup http_lookup_by_look(const struct http_lookup_input *input, enum source_kind kind,
				     struct span name, struct http_scratch *scratch,
				     struct span *value);
