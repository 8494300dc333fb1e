/* Chooses a request's server. */
#pragma once

#include "pool/pools.h"

/* One lcore's own. Zeroed to start. */
struct balancer {
	uint16_t next_turn[POLICY_MAX_POOLS];
	int32_t credits[POLICY_MAX_SERVERS]; /* for round robin with uneven weights */
};

void balancer_switch_policy(struct balancer *balancer, const struct succession *succession);

struct balance_request {
	uint16_t pool;
	/* INDEX_GONE, or the first and the last server that would not take its connection. */
	uint16_t first_tried, last_tried;
	uint64_t key; /* from balance_key */
};

struct balance_choice {
	uint16_t server; /* INDEX_GONE if none is left */
	bool is_trial;   /* of an open breaker: the caller owes a servers_end_trial */
};

/* `user` and `item` are from pools_hash. The client's address stands in for one that is 0. */
uint64_t balance_key(enum balance balance, const struct address *client, uint64_t user,
		     uint64_t item);

struct balance_choice balance_choose(struct balancer *balancer, const struct pools *pools,
				     const struct balance_request *request, uint64_t now_ns);
