/* The first stage: reads each frame's headers, and deals with all but TCP segments. */
#include "engine/internal.h"
#include "net/arp.h"
#include "net/icmp.h"
#include "net/loopback.h"
#include "net/ndp.h"
#include "net/plain.h"
#include "net/to_host.h"

/* A router's message can arrive on any queue, so it goes round until an lcore knows the flow. */
static void receive_too_big(struct engine *engine, const struct packet *packet)
{
	struct too_big report;

	if (!icmp_read_too_big(packet, &report)) {
		if (!to_host_offer(&engine->network, packet->frame))
			drop(engine, DROP_MALFORMED);
		return;
	}

	struct tcp_endpoint *endpoint =
		tcp_find(&engine->tcp, &report.flow, tcp_flow_hash(&engine->tcp, &report.flow));
	if (endpoint)
		tcp_lower_path_mtu(&engine->tcp, endpoint, report.sequence, report.mtu);
	else if (!network_pass_on(&engine->network, packet->frame) &&
		 !to_host_offer(&engine->network, packet->frame))
		drop(engine, DROP_STRANGER);
}

/* Only ping obeys the blacklist: public lists hold the private ranges of routers and neighbours. */
static void receive_icmp(struct engine *engine, struct packet *packet)
{
	switch (icmp_classify(&engine->network, packet)) {
	case ICMP_KIND_ECHO:
		if (engine->policy->blacklist_action == BLACKLIST_DROP &&
		    lists_blocks(engine->lists, &packet->flow.remote))
			drop(engine, DROP_BLACKLISTED);
		else
			icmp_answer_echo(&engine->network, packet);
		break;
	case ICMP_KIND_TOO_BIG:
		receive_too_big(engine, packet);
		break;
	case ICMP_KIND_NEIGHBOUR:
		ndp_receive(&engine->network, packet);
		break;
	case ICMP_KIND_OTHER:
		to_host_or_drop(&engine->network, packet->frame);
		break;
	case ICMP_KIND_DROPPED:
		break;
	}
}

/* Returns false, as `drop` does. */
OUT_OF_LINE static bool disown(struct engine *engine, const struct frame *frame)
{
	to_host_or_drop(&engine->network, frame);
	return false;
}

/* True for a TCP segment that has further to go. */
OUT_OF_LINE static bool parse_any(struct engine *engine, struct visit *visit, struct frame *frame,
				  const struct interface *interface)
{
	struct packet *packet = &visit->packet;
	enum drop_reason reason;

	if (!packet_parse(packet, frame, interface, &reason))
		return reason == DROP_NOT_OURS ? disown(engine, frame) : drop(engine, reason);
	if (packet->kind == PACKET_ICMP)
		receive_icmp(engine, packet);
	else if (packet->kind == PACKET_ARP)
		arp_receive(&engine->network, packet);
	else if (!segment_parse(packet, &visit->segment))
		drop(engine, DROP_MALFORMED);
	else
		return !packet->is_for_group || drop(engine, DROP_NOT_OURS);
	return false;
}

static const struct listener *find_listener(const struct engine *engine, const struct flow *flow)
{
	for (const struct listener *listener = engine->listeners; listener->service; listener++)
		if (LIKELY(listener->address.port == flow->local_port &&
			   address_equal(&listener->address.address, &flow->local)))
			return listener;
	return NULL;
}

static bool find_service(struct engine *engine, struct visit *visit)
{
	struct packet *packet = &visit->packet;
	const struct listener *listener = find_listener(engine, &packet->flow);

	if (!listener && !engine_used_to_listen(engine, &packet->flow) &&
	    !port_settings_owns(packet->interface->settings, &packet->flow.local))
		return disown(engine, packet->frame);
	if (UNLIKELY(!packet_is_answerable(packet)) && !loopback_is_welcome(packet))
		return drop(engine, DROP_BAD_SOURCE);

	visit->is_blocked = visit->is_examined = visit->awaits_weighing = false;
	visit->service = listener ? listener->service : NULL;
	visit->protocol = listener ? listener->protocol : PROTOCOL_HTTP;
	visit->is_from_proxy =
		listener && policy_trusts(engine->policy, listener->service, &packet->flow.remote);
	if (listener && listener->is_shared)
		network_reply_through_gateway(&engine->network, packet);
	return true;
}

static bool sort_frame(struct engine *engine, struct frame *frame, struct visit *visit)
{
	const struct interface *interface = &engine->network.interfaces[frame->port];

	frame->fate = FRAME_FINISHED;
	return (LIKELY(plain_parse(&visit->packet, &visit->segment, frame, interface)) ||
		parse_any(engine, visit, frame, interface)) &&
	       find_service(engine, visit);
}

ONE_PIECE unsigned stage_sort(struct engine *engine, struct frame *frames, unsigned count)
{
	struct visit *visit = engine->visits;

	for (struct frame *frame = frames; frame < frames + count; frame++)
		if (LIKELY(sort_frame(engine, frame, visit)))
			visit++;
	return (unsigned)(visit - engine->visits);
}
