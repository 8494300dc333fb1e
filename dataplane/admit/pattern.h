/* A route's `path`, compiled for comparison with the normal form of a request's path. */
#pragma once

#include "http/lookup.h"

struct pattern {
	struct span before; /* up to the item, or all of it; never ends in a slash */
	struct span after;  /* from the end of the item */
	bool has_item;
	bool is_prefix;
};

/* The pattern borrows `configured` and the room it takes in `storage`. */
void pattern_compile(struct pattern *pattern, struct span configured, struct http_scratch *storage);

/* `path` comes from http_normal_path. Sets `item` if the pattern has one. */
bool pattern_match(const struct pattern *pattern, struct span path, struct span *item);
