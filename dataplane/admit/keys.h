/* Reads a request's item, and the values that limits count by, from all of their sources. */
#pragma once

#include "admit/admit.h"
#include "http/lookup.h"

/* For one request. */
struct key_reader {
	const struct policy *policy;
	const struct hash_key *hash_key;
	const struct admit_request *request;
	struct http_scratch *scratch;
};

struct item {
	enum key_state state;
	bool awaits_body;     /* a source is unread: it may yet supply the item, or contradict it */
	bool has_unread_body; /* there are sources in the body, and its type suits none */
	struct span text;     /* in its canonical form; borrows the request or the scratch */
};

struct key_text {
	enum key_state state;
	bool awaits_body;
	struct span text; /* borrows the request or the scratch */
};

/* The one spelling of an item, which may take room in `scratch`. Empty if it is no item. */
struct span item_canonical(enum item_format format, struct span text, struct http_scratch *scratch);

/* `captured` is the path's {item} segment, or empty. */
void item_read(const struct key_reader *reader, const struct policy_route *route,
	       struct span captured, struct item *item);

/* `sources` are of the named kinds. */
struct key key_read(const struct key_reader *reader, struct policy_range sources);
struct key_text key_read_text(const struct key_reader *reader, struct policy_range sources);
