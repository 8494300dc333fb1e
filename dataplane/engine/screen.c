/* The stages that touch no connection: the blacklist, SYNs, and the door's look at a segment. */
#include "engine/internal.h"
#include "net/to_host.h"
#include "proxy/upstream.h"

static bool is_client_syn(const struct visit *visit)
{
	return (visit->service != NULL) &
	       ((visit->segment.flags & (SEGMENT_SYN | SEGMENT_ACK)) == SEGMENT_SYN);
}

/* The branch-free way to choose: every visit is put at the list's end, and only some are counted.
 */
static void list_if(bool condition, struct visit *visit, struct visit **list, unsigned *count)
{
	list[*count] = visit;
	*count += condition;
}

static void drop_blocked(struct engine *engine, uint64_t blocked, struct visit_list *list)
{
	unsigned count = list->count, left = 0;

	for (unsigned i = 0; i < count; i++) {
		struct visit *visit = list->each[i];

		visit->is_blocked = blocked >> (visit - engine->visits) & 1;
		list_if(!(visit->is_blocked & (visit->service != NULL) &
			  drops_blacklisted(engine, visit)),
			visit, list->each, &left);
	}
	list->count = left;
	COUNTER_ADD(engine->network.counters->drops[DROP_BLACKLISTED], count - left);
}

/* Asks memory for every line that the headers lead to, so that the burst waits only once. */
ONE_PIECE void stage_screen(struct engine *engine, unsigned count, struct visit_list *syns,
			    struct visit_list *others)
{
	unsigned syn_count = 0, other_count = 0;

	for (struct visit *visit = engine->visits; visit < engine->visits + count; visit++) {
		bool is_syn = is_client_syn(visit);

		list_if(is_syn, visit, syns->each, &syn_count);
		list_if(!is_syn, visit, others->each, &other_count);
	}
	syns->count = syn_count;
	others->count = other_count;
	for (unsigned i = 0; i < other_count; i++)
		others->each[i]->flow_hash =
			tcp_flow_hash(&engine->tcp, &others->each[i]->packet.flow);
	for (unsigned i = 0; i < other_count; i++) {
		tcp_prefetch(&engine->tcp, others->each[i]->flow_hash);
		if (others->each[i]->service)
			door_prefetch(&engine->door, others->each[i]);
	}

	uint64_t blocked = lists_block_which(engine->lists, engine->senders, count,
					     engine->last_burst_was_blocked);
	engine->last_burst_was_blocked = (unsigned)__builtin_popcountll(blocked) > count / 2;
	if (blocked) {
		drop_blocked(engine, blocked, syns);
		drop_blocked(engine, blocked, others);
	}
}

static bool verify(struct engine *engine, const struct visit *visit)
{
	enum drop_reason reason;

	return LIKELY(segment_verify(&visit->packet, &reason)) || drop(engine, reason);
}

OUT_OF_LINE static void reset_syns(struct engine *engine, struct visit *const *syns, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		drop(engine, DROP_CLOSED_PORT);
		segment_reply_reset(&syns[i]->packet, &syns[i]->segment);
	}
}

ONE_PIECE void stage_answer_syns(struct engine *engine, struct visit_list *syns)
{
	unsigned sound = 0;

	for (unsigned i = 0, count = syns->count; i < count; i++)
		if (verify(engine, syns->each[i]))
			syns->each[sound++] = syns->each[i];
	if (UNLIKELY(engine->is_stopping))
		reset_syns(engine, syns->each, sound);
	else
		door_answer_syns(&engine->door, syns->each, sound);
}

/* Any lcore can answer a SYN. Everything else about a flow is known to one lcore alone. */
static uint8_t owner_of(const struct engine *engine, const struct visit *visit)
{
	const struct network *network = &engine->network;

	if (!visit->service && !engine_used_to_listen(engine, &visit->packet.flow))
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

/* For a segment to no listener. It is a backend's, or for a port that the host may have open. */
OUT_OF_LINE static bool is_left_to_host(struct engine *engine, const struct visit *visit)
{
	const struct packet *packet = &visit->packet;

	return to_host_shares(packet) && !find_endpoint(engine, visit) &&
	       !engine_used_to_listen(engine, &packet->flow) &&
	       to_host_offer(&engine->network, packet->frame);
}

/* False once the segment is dealt with. */
static bool examine(struct engine *engine, struct visit *visit)
{
	if (!verify(engine, visit))
		return false;
	if (!visit->service)
		return !engine->network.to_host || !is_left_to_host(engine, visit);
	return find_endpoint(engine, visit) || door_examine(&engine->door, visit);
}

ONE_PIECE void stage_examine(struct engine *engine, struct visit_list *segments)
{
	bool has_other_lcores = engine->network.settings->lcore_count > 1;
	unsigned count = segments->count, left = 0, request_count = 0;
	struct visit *requests[ENGINE_MAX_BURST];

	door_read_cookies(&engine->door, segments->each, count);
	for (unsigned i = 0; i < count; i++) {
		struct visit *visit = segments->each[i];

		if (!(has_other_lcores && hand_over(engine, visit)) && examine(engine, visit))
			segments->each[left++] = visit;
		list_if(visit->awaits_weighing, visit, requests, &request_count);
	}
	segments->count = left;
	door_weigh(&engine->door, requests, request_count);
}
