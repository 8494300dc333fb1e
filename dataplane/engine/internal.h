/* What the files of engine/ share. */
#pragma once

#include "door/door.h"
#include "engine/engine.h"
#include "proxy/proxy.h"

struct listener {
	struct socket_address address;
	const struct policy_service *service;
	bool is_shared;   /* with other boxes: not one of our own addresses */
	uint8_t protocol; /* enum listener_protocol */
};

struct engine {
	const struct policy *policy;
	const struct lists *lists;
	struct proxy *proxy;
	void (*end_stage)(void *context, enum engine_stage stage);
	struct listener listeners[POLICY_MAX_LISTENERS + 1]; /* up to one without a service */
	bool last_burst_was_blocked;                         /* for the most part */
	bool has_finished_reload;
	const struct reload *reload; /* the latest, or NULL; and so for the next */
	const struct departed *departed;
	struct sampler sampler;
	bool is_stopping;
	bool has_had_frames; /* since it last advanced */
	struct door door;
	struct spent_cookies spent;
	struct visit visits[ENGINE_MAX_BURST];
	const struct address *senders[ENGINE_MAX_BURST]; /* each points into its visit */
	struct network network;
	struct tcp_stack tcp;
};

_Static_assert(ENGINE_MAX_BURST <= DOOR_MOST_VISITS, "the door takes a burst in one call");

struct visit_list {
	unsigned count;
	struct visit *each[ENGINE_MAX_BURST];
};

void engine_list_listeners(struct engine *engine, const struct settings *settings);

/* Fills `visits` with the TCP segments among the frames, and returns how many. */
unsigned stage_sort(struct engine *engine, struct frame *frames, unsigned count);
/* Parts the first `count` visits into clients' SYNs and others, less what the blacklist drops. */
void stage_screen(struct engine *engine, unsigned count, struct visit_list *syns,
		  struct visit_list *others);
void stage_answer_syns(struct engine *engine, struct visit_list *syns);
/* Leaves in the list, in their order, the segments that this lcore has yet to act on. */
void stage_examine(struct engine *engine, struct visit_list *segments);
void stage_deliver(struct engine *engine, const struct visit_list *segments);

/* Returns false, for a caller that says whether a frame goes further. */
static inline bool drop(struct engine *engine, enum drop_reason reason)
{
	count_drop(engine->network.counters, reason);
	return false;
}

static inline bool drops_blacklisted(const struct engine *engine, const struct visit *visit)
{
	return engine->policy->blacklist_action == BLACKLIST_DROP && !visit->is_from_proxy &&
	       !(visit->service && visit->service->dry_run);
}

/* A listener that a reload removed opens no connection, but those that it has may finish. */
static inline bool engine_used_to_listen(const struct engine *engine, const struct flow *flow)
{
	return engine->departed &&
	       departed_has_listener(engine->departed, &flow->local, flow->local_port);
}

static inline struct tcp_endpoint *find_endpoint(const struct engine *engine,
						 const struct visit *visit)
{
	return tcp_find(&engine->tcp, &visit->packet.flow, visit->flow_hash);
}
