/* Finds a request's route and item. A router is read-only once made. */
#pragma once

#include "admit/key_set.h"
#include "admit/keys.h"
#include "admit/pattern.h"

struct router {
	struct pattern patterns[POLICY_MAX_ROUTES];
	char *pattern_text;
	struct key_set listed_items; /* every route's `items`, each joined with its route */
};

/* False when memory is short. Releasing a zeroed router is harmless. */
bool router_init(struct router *router, const struct policy *policy, const struct hash_key *key);
void router_release(struct router *router);

enum route_outcome {
	ROUTE_CHOSEN,
	ROUTE_INVALID, /* the path is unreadable or ambiguous, or the item is missing or wrong */
	ROUTE_AWAITS_BODY, /* this route or a later one, by the item in the body */
};

struct route_match {
	uint16_t route;
	struct item item; /* absent if the route names none */
};

/* The reader holds the policy and the hash key that the router was made with. */
enum route_outcome router_match(const struct router *router, const struct key_reader *reader,
				struct route_match *match);

/* For a route that the request passed by: the key that kept it out, or NULL if its path did. */
const char *router_near_miss(const struct router *router, const struct key_reader *reader,
			     uint16_t index);
