/* The part of a policy that keeps backends alive. Include policy.h, not this. */
#pragma once

#define POLICY_MAX_WEIGHT 1000
#define POLICY_MAX_IN_FLIGHT 1000000
#define POLICY_MAX_BREAKER_REQUESTS 50
#define POLICY_MAX_HEALTH_STREAK 100
#define POLICY_MAX_HEALTH_PATH_BYTES 1024
#define POLICY_MAX_HEALTH_HOST_BYTES 255
#define POLICY_MAX_HOT_RATE 10000000

enum balance {
	BALANCE_ROUND_ROBIN,
	BALANCE_LEAST_REQUESTS,
	BALANCE_HASH_IP,
	BALANCE_HASH_USER,
	BALANCE_HASH_ITEM,
	BALANCE_COUNT
};

struct policy_health {
	bool is_checked;
	struct policy_text path; /* empty: a check only connects */
	struct policy_text host; /* empty: the server's address */
	uint32_t interval_ms, timeout_ms;
	uint16_t fall, rise; /* results in a row that take a server out, and bring it back */
	uint16_t status;     /* 0: any from 200 to 399 */
};

struct policy_breaker {
	uint16_t requests; /* the latest that it looks at; 0: no breaker */
	uint16_t failing_percent;
	uint16_t most_open_percent;
	uint32_t trial_after_ms;
};

struct policy_pool {
	struct policy_text name;
	struct policy_range servers; /* never empty */
	enum balance balance;
	uint32_t most_in_flight; /* 0: no cap, and no queue */
	uint32_t queue_length;
	uint32_t queue_timeout_ms;
	uint32_t slow_ms; /* a reply that takes longer is late */
	struct policy_health health;
	struct policy_breaker breaker;
};

#define FOR_EACH_SERVER(server, range) \
	for (uint16_t server = (range).first; (server) < (range).first + (range).count; (server)++)

enum priority {
	PRIORITY_LOW = -1,
	PRIORITY_NORMAL,
	PRIORITY_HIGH,
};

/* A route's hot items. With neither items nor a rate, it has none. */
struct policy_hot {
	struct policy_range items; /* words */
	uint32_t per_second;       /* an item with more requests is hot; 0: none is detected */
	uint32_t lasts_ms;
	uint16_t pool;
};

static inline bool policy_has_hot_items(const struct policy_hot *hot)
{
	return hot->items.count > 0 || hot->per_second > 0;
}
