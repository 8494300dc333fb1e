/* What the files of engine/ share. */
#pragma once

#include "door/door.h"
#include "engine/engine.h"
#include "proxy/proxy.h"

struct listener {
	struct socket_address address;
	const struct policy_service *service;
	bool is_shared; /* with other boxes: not one of our own addresses */
};

struct engine {
	const struct policy *policy;
	const struct lists *lists;
	struct proxy *proxy;
	uint16_t listener_count;
	struct listener listeners[POLICY_MAX_LISTENERS];
	struct door door;
	struct spent_cookies spent;
	struct visit visits[ENGINE_MAX_BURST];
	struct network network;
	struct tcp_stack tcp;
};

/* segments.c: the three steps of a TCP segment. The first two return false once it is dealt with.
 */
bool segment_sort(struct engine *engine, struct visit *visit);
bool segment_screen(struct engine *engine, struct visit *visit);
void segment_deliver(struct engine *engine, struct visit *visit);
