/* One lcore's side of the pools, and what the proxy calls to keep it going. */
#pragma once

#include "pool/balance.h"
#include "proxy/health.h"
#include "proxy/queue.h"

struct pooling {
	const struct pools *pools; /* the judge's */
	struct queues queues;
	struct balancer balancer;
	struct health health;
};

/* Both once the proxy has its judge. */
void pooling_init(struct proxy *proxy);
void pooling_switch_policy(struct proxy *proxy, const struct succession *succession);

/* For a connection that serves no session. It passes over interim replies. */
enum http_parse pooling_read_final_head(struct proxy *proxy, struct upstream *upstream,
					struct section_reader *reader,
					struct http_response *response);

/* For an event on a backend connection that serves no session. */
void pooling_tend(struct proxy *proxy, struct upstream *upstream);
void pooling_expire_timers(struct proxy *proxy);
uint64_t pooling_next_deadline(const struct proxy *proxy);
