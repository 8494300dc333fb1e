/* Redis Cluster's hash slots, and its replies that say where one has gone. It does no I/O. */
#pragma once

#include "controlplane/config/redis_config.h"
#include "controlplane/redis/reply.h"

#define CLUSTER_SLOTS 16384

/* What of the key decides its slot: the text in its first braces, if any, or else all of it. */
struct span slot_tag_of(struct span key);
uint16_t slot_of_key(struct span key);

/* False for a host that is too long or a port out of range. An empty host is that of `asked`. */
bool node_address_make(struct span host, long long port, const struct redis_address *asked,
		       struct redis_address *node);

struct redirection {
	bool is_lasting; /* MOVED, not ASK */
	uint16_t slot;
	struct redis_address node;
};

/* False for any other reply. */
bool redirection_read(const redisReply *reply, const struct redis_address *asked,
		      struct redirection *redirection);
