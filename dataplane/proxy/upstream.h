/* Connections to backends, and the pool of those kept alive between requests. One set an lcore. */
#pragma once

#include "common/succession.h"
#include "proxy/orphans.h"
#include "tcp/tcp.h"

/* Each source port belongs to one lcore, whichever queue its frames reach. */
static inline uint8_t upstream_port_owner(const struct settings *settings, uint16_t port)
{
	return (uint8_t)((uint16_t)(port - settings_source_ports(settings).first) %
			 settings->lcore_count);
}

struct session;

enum upstream_role {
	UPSTREAM_FREE,
	UPSTREAM_SERVING,
	UPSTREAM_CHECKING, /* a server's health */
	UPSTREAM_ORPHANED,
	UPSTREAM_IDLE,
	UPSTREAM_CLOSING,
};

struct upstream {
	struct tcp_endpoint tcp;
	struct session *session; /* while serving */
	enum upstream_role role;
	struct neighbour *neighbour;
	uint16_t server; /* while in use; INDEX_GONE once a reload has removed it */
	bool is_reused;
	uint64_t serving_since_ns;
	struct timer timer;
	LIST_ENTRY(upstream) idle_link;
	TAILQ_ENTRY(upstream) spare_link; /* free; or orphaned; or idle or closing */
	struct orphan orphan;
};

TAILQ_HEAD(upstream_list, upstream);

struct upstream_server {
	struct next_hop hop;
	struct neighbour *neighbour; /* NULL if their table was full */
	LIST_HEAD(, upstream) idle;  /* the latest first, so that a surplus ages out */
	uint32_t next_port_index;
};

struct upstreams {
	struct tcp_stack *tcp;
	const struct policy *policy;
	const struct departed *departed; /* or NULL */
	struct hash_key port_key;
	struct upstream *all;
	uint32_t capacity;
	uint32_t open_count;
	uint32_t serving_count; /* or checking, or orphaned */
	struct upstream_list free;
	struct upstream_list reclaimable; /* the oldest first */
	struct upstream_list orphans;
	struct upstream_server servers[POLICY_MAX_SERVERS];
	struct timer_wheel timers;
};

/* The memory is zeroed. Every server must have a route. */
bool upstreams_init(struct upstreams *upstreams, struct tcp_stack *tcp, const struct policy *policy,
		    uint32_t capacity, const struct hash_key *secret);
void upstreams_free(struct upstreams *upstreams);
/* Surviving servers keep their idle connections; those of the others are closed. */
void upstreams_switch_policy(struct upstreams *upstreams, const struct succession *succession);

static inline bool upstreams_have_room(const struct upstreams *upstreams)
{
	return upstreams->serving_count < upstreams->capacity;
}

static inline bool upstreams_are_scarce(const struct upstreams *upstreams)
{
	return upstreams->serving_count > upstreams->capacity - upstreams->capacity / 4;
}

/*
 * Each returns NULL when it has none to give. A new one is still connecting; without a
 * session it is for a health check.
 */
struct upstream *upstream_take_idle(struct upstreams *upstreams, uint16_t server,
				    struct session *session);
struct upstream *upstream_open(struct upstreams *upstreams, uint16_t server,
			       struct session *session, uint32_t receive_capacity);

/* The four ways that a session lets go. Keeping closes one that is not fit for another request. */
void upstream_keep(struct upstreams *upstreams, struct upstream *upstream);
void upstream_close(struct upstreams *upstreams, struct upstream *upstream);
void upstream_abort(struct upstreams *upstreams, struct upstream *upstream);
void upstream_orphan(struct upstreams *upstreams, struct upstream *upstream);

/* For an event on one that serves no session. */
void upstream_tend(struct upstreams *upstreams, struct upstream *upstream);

/* The timer of one that is in use is its user's. */
static inline void upstream_set_timer(struct upstreams *upstreams, struct upstream *upstream,
				      uint64_t deadline_ns)
{
	timer_set(&upstreams->timers, &upstream->timer, deadline_ns);
}

/* Ends those that have rested too long. Returns one in use whose timer has expired, or NULL. */
struct upstream *upstreams_expire_timers(struct upstreams *upstreams);
