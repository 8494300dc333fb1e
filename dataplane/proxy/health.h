/*
 * Active health checks. The first lcore makes them all, on the path that requests take, each on a
 * connection of its own: a server that accepts no new ones is of no use.
 */
#pragma once

#include "proxy/section.h"
#include "proxy/upstream.h"

struct proxy;

enum check_stage {
	CHECK_CONNECTS,
	CHECK_AWAITS_HEAD,
	CHECK_AWAITS_END, /* it has its result; a reset now would fill the server's log */
};

struct health_check {
	struct upstream *upstream; /* NULL between checks */
	enum check_stage stage;
	struct section_reader reader;
	uint16_t contrary_results; /* in a row, to how the server is held to be */
	uint64_t began_at_ns;      /* the latest; 0 before the first */
};

/* Zeroed to start. */
struct health {
	uint64_t due_at_ns; /* no check begins before this */
	struct health_check checks[POLICY_MAX_SERVERS];
};

void health_switch_policy(struct proxy *proxy, const struct succession *succession);
void health_begin_due_checks(struct proxy *proxy);

/* For a connection that is checking: on an event, and when its timer expires. */
void health_step(struct proxy *proxy, struct upstream *upstream);
void health_time_out(struct proxy *proxy, struct upstream *upstream);
