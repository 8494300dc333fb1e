/*
 * What `drain` and `shed` have in force on this box. The control plane saves it, and gives all of
 * it to each dataplane before that serves. An order ends when its server or route leaves the
 * policy.
 */
#pragma once

#include <jansson.h>

#include "common/pool_messages.h"
#include "controlplane/link.h"

#define ORDERS_PROBLEM_BYTES 512

struct shed {
	uint64_t route;   /* from policy_route_identity */
	int64_t until_ms; /* Unix time; 0 for good */
	uint8_t percent;
};

struct orders {
	const struct config *config;
	struct link *link;
	int directory;
	unsigned drained_count, shed_count;
	struct socket_address drained[POLICY_MAX_SERVERS];
	struct shed shed[POLICY_MAX_ROUTES];
	bool is_unsaved;
	char problem[ORDERS_PROBLEM_BYTES]; /* with the file; or empty */
};

/* Restores them. Call it before the loop runs. */
void orders_start(struct orders *orders, const struct config *config, struct link *link,
		  int state_directory);
void orders_send(const struct orders *orders);
/* After a reload. */
void orders_follow_policy(struct orders *orders);

/* For a server or route of the policy. Each returns whether it had an order before. */
bool orders_set_drained(struct orders *orders, const struct socket_address *server,
			bool is_drained);
/* A share of 0 ends the route's shedding. */
bool orders_set_shed(struct orders *orders, struct shed shed);
/* Saves and sends what those two have changed. */
void orders_commit(struct orders *orders);

/* NULL if the route has no order in force. */
const struct shed *orders_find_shed(const struct orders *orders, uint64_t route);

/* orders_file.c. {"drained": [SERVER...], "shed": [{service, route, percent, until_ms}...]} */
json_t *orders_describe(const struct orders *orders);
void orders_load(struct orders *orders);
void orders_save(struct orders *orders);

#define FOR_EACH_ROUTE(service, route, policy)                                      \
	for (const struct policy_service *(service) = (policy)->services;           \
	     (service) < (policy)->services + (policy)->service_count; (service)++) \
		for (uint16_t route = (service)->routes.first;                      \
		     (route) <= policy_unmatched_route(service); (route)++)
