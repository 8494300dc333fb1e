/* The stage that gives each segment, in order, to its connection or to the door. */
#include "door/cookie.h"
#include "engine/internal.h"

OUT_OF_LINE static void deliver_to_connection(struct engine *engine, const struct visit *visit,
					      struct tcp_endpoint *endpoint)
{
	tcp_input(&engine->tcp, endpoint, &visit->packet, &visit->segment);
}

OUT_OF_LINE static void refuse_closed_port(struct engine *engine, const struct visit *visit)
{
	if (visit->is_blocked && drops_blacklisted(engine, visit)) {
		drop(engine, DROP_BLACKLISTED);
	} else {
		drop(engine, DROP_CLOSED_PORT);
		segment_reply_reset(&visit->packet, &visit->segment);
	}
}

/* `former` is an older connection on the same ports, or NULL. */
OUT_OF_LINE static void open_connection(struct engine *engine, struct visit *visit,
					struct tcp_endpoint *former)
{
	const struct packet *packet = &visit->packet;

	if (former)
		proxy_abandon(engine->proxy, former);

	struct tcp_endpoint *endpoint = proxy_open(engine->proxy, visit->service,
						   &packet->flow.remote, visit->is_from_proxy);
	if (!endpoint) {
		if (visit->protocol == PROTOCOL_HTTP)
			door_refuse_without_room(&engine->door, visit);
		else
			segment_reply_reset(packet, &visit->segment);
		return;
	}
	proxy_set_protocol(endpoint, visit->protocol);

	struct syn_options offer = cookie_options(visit_cookie(visit), packet->is_ipv4);
	tcp_accept(&engine->tcp, endpoint, packet, &visit->segment, &offer);
	deliver_to_connection(engine, visit, endpoint);
}

static bool belongs_to(const struct tcp_endpoint *endpoint, const struct visit *visit)
{
	return !visit->service || tcp_recognises(endpoint, &visit->segment) ||
	       visit_cookie(visit) == endpoint->send.initial;
}

static void deliver(struct engine *engine, struct visit *visit)
{
	/* Looked up again: an earlier segment of the burst may have opened or evicted it. */
	struct tcp_endpoint *endpoint = find_endpoint(engine, visit);

	if (endpoint && belongs_to(endpoint, visit)) {
		deliver_to_connection(engine, visit, endpoint);
		return;
	}
	if (UNLIKELY(!visit->service)) {
		refuse_closed_port(engine, visit);
		return;
	}

	/* A segment that does not fit its connection may be of a new one on the same ports. */
	enum door_outcome outcome = door_decide(&engine->door, visit);
	if (outcome == DOOR_WANTS_CONNECTION)
		open_connection(engine, visit, endpoint);
	else if (outcome == DOOR_STRANGER && endpoint)
		deliver_to_connection(engine, visit, endpoint);
	else if (outcome == DOOR_STRANGER)
		door_dismiss(&engine->door, visit);
}

ONE_PIECE void stage_deliver(struct engine *engine, const struct visit_list *segments)
{
	for (unsigned i = 0, count = segments->count; i < count; i++)
		deliver(engine, segments->each[i]);
}
