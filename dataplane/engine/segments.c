/* Leads a TCP segment to its lcore, and there to its connection or to the door. */
#include "door/cookie.h"
#include "engine/internal.h"
#include "proxy/upstream.h"

static bool drop(struct engine *engine, enum drop_reason reason)
{
	count_drop(engine->network.counters, reason);
	return false;
}

static const struct listener *find_listener(const struct engine *engine, const struct flow *flow)
{
	for (uint16_t i = 0; i < engine->listener_count; i++) {
		const struct listener *listener = &engine->listeners[i];

		if (listener->address.port == flow->local_port &&
		    address_equal(&listener->address.address, &flow->local))
			return listener;
	}
	return NULL;
}

static bool is_client_syn(const struct visit *visit)
{
	return visit->service &&
	       (visit->segment.flags & (SEGMENT_SYN | SEGMENT_ACK)) == SEGMENT_SYN;
}

static bool drops_blacklisted(const struct engine *engine, const struct visit *visit)
{
	return engine->policy->blacklist_action == BLACKLIST_DROP && !visit->is_from_proxy;
}

bool segment_sort(struct engine *engine, struct visit *visit)
{
	struct packet *packet = &visit->packet;

	if (UNLIKELY(!segment_parse(packet, &visit->segment)))
		return drop(engine, DROP_MALFORMED);

	const struct listener *listener = find_listener(engine, &packet->flow);
	if (UNLIKELY(packet->is_for_group) ||
	    (!listener && !port_settings_owns(packet->interface->settings, &packet->flow.local)))
		return drop(engine, DROP_NOT_OURS);
	if (UNLIKELY(!packet_is_answerable(packet)))
		return drop(engine, DROP_BAD_SOURCE);

	visit->service = listener ? listener->service : NULL;
	visit->is_from_proxy =
		listener && policy_trusts(engine->policy, listener->service, &packet->flow.remote);
	visit->is_examined = false;
	visit->is_cleared = false;
	if (listener) {
		lists_prefetch(engine->lists, &packet->flow.remote);
		if (listener->is_shared)
			network_reply_through_gateway(&engine->network, packet);
	}

	if (!is_client_syn(visit)) {
		visit->flow_hash = tcp_flow_hash(&engine->tcp, &packet->flow);
		tcp_prefetch(&engine->tcp, visit->flow_hash);
		door_prefetch(&engine->door, visit);
	}
	return true;
}

/* Any lcore can answer a SYN. Everything else about a flow is known to one lcore alone. */
static uint8_t owner_of(const struct engine *engine, const struct visit *visit)
{
	const struct network *network = &engine->network;
	uint8_t lcore_count = network->settings->lcore_count;
	uint16_t port = visit->packet.flow.local_port;

	if (lcore_count == 1 || is_client_syn(visit))
		return network->lcore;
	if (!visit->service)
		return upstream_port_owner(network->settings, port);
	if (visit->packet.interface->traits.steers_flows)
		return network->lcore;
	/* By the hash's lower half, since the upper one picks table slots. */
	return (uint8_t)hash_reduce(visit->flow_hash << 32, lcore_count);
}

static struct tcp_endpoint *find_endpoint(const struct engine *engine, const struct visit *visit)
{
	return tcp_find(&engine->tcp, &visit->packet.flow, visit->flow_hash);
}

bool segment_screen(struct engine *engine, struct visit *visit)
{
	struct frame *frame = visit->packet.frame;
	enum drop_reason reason;

	if (visit->service && drops_blacklisted(engine, visit)) {
		if (lists_blocks(engine->lists, &visit->packet.flow.remote))
			return drop(engine, DROP_BLACKLISTED);
		visit->is_cleared = true;
	}

	frame->lcore = owner_of(engine, visit);
	if (frame->lcore != engine->network.lcore) {
		frame->fate = FRAME_HAND_OVER;
		frame->visits++;
		return false;
	}

	if (UNLIKELY(!segment_verify(&visit->packet, &reason)))
		return drop(engine, reason);
	if (is_client_syn(visit)) {
		door_answer_syn(&engine->door, visit);
		return false;
	}
	if (visit->service && !find_endpoint(engine, visit))
		door_examine(&engine->door, visit);
	return true;
}

static void deliver_from_backend(struct engine *engine, const struct visit *visit,
				 struct tcp_endpoint *endpoint)
{
	if (endpoint) {
		tcp_input(&engine->tcp, endpoint, &visit->packet, &visit->segment);
	} else if (drops_blacklisted(engine, visit) &&
		   lists_blocks(engine->lists, &visit->packet.flow.remote)) {
		drop(engine, DROP_BLACKLISTED);
	} else {
		drop(engine, DROP_CLOSED_PORT);
		segment_reply_reset(&visit->packet, &visit->segment);
	}
}

static void open_connection(struct engine *engine, struct visit *visit)
{
	const struct packet *packet = &visit->packet;
	struct tcp_endpoint *endpoint = proxy_open(engine->proxy, visit->service,
						   &packet->flow.remote, visit->is_from_proxy);

	if (!endpoint) {
		door_refuse_without_room(&engine->door, visit);
		return;
	}

	struct syn_options offer = cookie_options(visit_cookie(visit), packet->is_ipv4);
	tcp_accept(&engine->tcp, endpoint, packet, &visit->segment, &offer);
	tcp_input(&engine->tcp, endpoint, packet, &visit->segment);
}

static bool belongs_to(const struct tcp_endpoint *endpoint, const struct visit *visit)
{
	return tcp_recognises(endpoint, &visit->segment) ||
	       visit_cookie(visit) == endpoint->send.initial;
}

void segment_deliver(struct engine *engine, struct visit *visit)
{
	/* Looked up again: an earlier segment of the burst may have opened or evicted it. */
	struct tcp_endpoint *endpoint = find_endpoint(engine, visit);

	if (!visit->service) {
		deliver_from_backend(engine, visit, endpoint);
		return;
	}

	/* A segment that does not fit its connection may be of a new one on the same ports. */
	enum door_outcome outcome = endpoint && belongs_to(endpoint, visit)
					    ? DOOR_STRANGER
					    : door_decide(&engine->door, visit);
	if (outcome == DOOR_WANTS_CONNECTION) {
		if (endpoint)
			proxy_abandon(engine->proxy, endpoint);
		open_connection(engine, visit);
	} else if (outcome == DOOR_STRANGER && endpoint) {
		tcp_input(&engine->tcp, endpoint, &visit->packet, &visit->segment);
	} else if (outcome == DOOR_STRANGER) {
		door_dismiss(&engine->door, visit);
	}
}
