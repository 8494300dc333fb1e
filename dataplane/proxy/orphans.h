/*
 * Requests that a server of a capped pool has been sent, and whose clients have gone. A server
 * seldom stops working when its connection is reset, so each keeps its place. Otherwise clients
 * that send and hang up could give a pool any number of requests at once.
 */
#pragma once

#include "common/succession.h"
#include "proxy/section.h"

struct proxy;
struct session;
struct upstream;

/* A part of the backend connection. */
struct orphan {
	struct section_reader reader;
	uint16_t pool, place_pool; /* of the policy in force, or INDEX_GONE */
	bool is_whole;             /* otherwise it has been reset, and no reply will come */
	bool is_trial;
	bool is_counted;
};

/* Takes the session's backend connection, and all that its request holds. */
void orphan_adopt(struct proxy *proxy, struct session *session);

/* On an event, and when its timer expires. */
void orphan_step(struct proxy *proxy, struct upstream *upstream);
void orphan_time_out(struct proxy *proxy, struct upstream *upstream);

void orphans_switch_policy(struct proxy *proxy, const struct succession *succession);
void orphans_end_all(struct proxy *proxy);
