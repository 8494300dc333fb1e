/* The stages that touch no connection: the blacklist, SYNs, and the door's look at a segment. */
#include "engine/internal.h"
#include "proxy/upstream.h"

static bool is_client_syn(const struct visit *visit)
{
	return (visit->service != NULL) &
	       ((visit->segment.flags & (SEGMENT_SYN | SEGMENT_ACK)) == SEGMENT_SYN);
}

ONE_PIECE void stage_screen(struct engine *engine, unsigned count, struct visit_list *syns,
			    struct visit_list *others)
{
	uint64_t blocked = lists_block_which(engine->lists, engine->senders, count);
	unsigned syn_count = 0, other_count = 0;

	for (struct visit *visit = engine->visits; count > 0; count--, visit++, blocked >>= 1) {
		visit->is_blocked = blocked & 1;
		if (visit->is_blocked && visit->service && drops_blacklisted(engine, visit)) {
			drop(engine, DROP_BLACKLISTED);
			continue;
		}
		/* Put in both lists and counted in one, since no CPU could predict a branch here.
		 */
		syns->each[syn_count] = others->each[other_count] = visit;
		syn_count += is_client_syn(visit);
		other_count += !is_client_syn(visit);
	}
	syns->count = syn_count;
	others->count = other_count;
}

static bool verify(struct engine *engine, const struct visit *visit)
{
	enum drop_reason reason;

	return LIKELY(segment_verify(&visit->packet, &reason)) || drop(engine, reason);
}

ONE_PIECE void stage_answer_syns(struct engine *engine, const struct visit_list *syns)
{
	for (unsigned i = 0, count = syns->count; i < count; i++)
		if (verify(engine, syns->each[i]))
			door_answer_syn(&engine->door, syns->each[i]);
}

/* Any lcore can answer a SYN. Everything else about a flow is known to one lcore alone. */
static uint8_t owner_of(const struct engine *engine, const struct visit *visit)
{
	const struct network *network = &engine->network;

	if (!visit->service)
		return upstream_port_owner(network->settings, visit->packet.flow.local_port);
	if (visit->packet.interface->traits.steers_flows)
		return network->lcore;
	/* By the hash's lower half, since the upper one picks table slots. */
	return (uint8_t)hash_reduce(visit->flow_hash << 32, network->settings->lcore_count);
}

static bool hand_over(const struct engine *engine, const struct visit *visit)
{
	struct frame *frame = visit->packet.frame;

	frame->lcore = owner_of(engine, visit);
	if (frame->lcore == engine->network.lcore)
		return false;
	frame->fate = FRAME_HAND_OVER;
	frame->visits++;
	return true;
}

/* False once the segment is dealt with. */
static bool examine(struct engine *engine, struct visit *visit)
{
	visit->is_examined = false;
	return verify(engine, visit) && (!visit->service || find_endpoint(engine, visit) ||
					 door_examine(&engine->door, visit));
}

ONE_PIECE void stage_examine(struct engine *engine, struct visit_list *segments)
{
	bool has_other_lcores = engine->network.settings->lcore_count > 1;
	unsigned count = segments->count, left = 0;

	for (unsigned i = 0; i < count; i++) {
		struct visit *visit = segments->each[i];

		visit->flow_hash = tcp_flow_hash(&engine->tcp, &visit->packet.flow);
		tcp_prefetch(&engine->tcp, visit->flow_hash);
	}
	for (unsigned i = 0; i < count; i++) {
		struct visit *visit = segments->each[i];

		if (!(has_other_lcores && hand_over(engine, visit)) && examine(engine, visit))
			segments->each[left++] = visit;
	}
	segments->count = left;
}
