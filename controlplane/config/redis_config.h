/* The `redis` section. */
#pragma once

#include "controlplane/config/key_template.h"

#define REDIS_MAX_SEEDS 16
#define REDIS_HOST_BYTES 256

/* Zeroed, it is nowhere. */
struct redis_address {
	char host[REDIS_HOST_BYTES]; /* or the path of a Unix socket, when `port` is 0 */
	uint16_t port;
};

enum redis_topology {
	REDIS_SINGLE, /* until that server says that it is part of a cluster */
	REDIS_SENTINEL,
	REDIS_CLUSTER,
};

struct redis_config {
	bool configured;
	enum redis_topology topology;
	/* The server, the sentinels, or some of the cluster's nodes. */
	struct redis_address seeds[REDIS_MAX_SEEDS];
	uint8_t seed_count;
	char *master_name; /* that the sentinels know */
	uint32_t database;
	char *user;               /* or NULL */
	char *password;           /* or NULL */
	char *sentinel_password;  /* or NULL */
	bool has_lone_credential; /* in the URL: one word before the @ */
	char *prefix;
	struct key_template stock_key, reserved_key, bought_key;
	bool missing_is_sold_out;
	uint32_t fleet_size; /* 0: not stated */
};

static inline bool redis_address_equal(const struct redis_address *a, const struct redis_address *b)
{
	return a->port == b->port && strcmp(a->host, b->host) == 0;
}

void redis_config_release(struct redis_config *redis);
