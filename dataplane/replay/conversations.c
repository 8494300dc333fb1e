#include "replay/conversations.h"

#include "replay/allocate.h"

/* No window is wider, so a segment further away belongs to another connection. */
#define MOST_DISTANCE_BYTES (16u << 20)
#define MOST_EARLY_SEGMENTS 4096

/*
 * How long a gap waits for a retransmission. Where the server's side was captured too, its ACK
 * shows much sooner that only the capture missed the bytes.
 */
#define ONE_SIDED_PATIENCE_NS (5 * NS_PER_S)
#define TWO_SIDED_PATIENCE_NS (120 * NS_PER_S)

/* Whether the client has shown that it receives what is sent to its address. */
enum proof {
	PROOF_NOT_ASKED, /* the capture has nothing to hold it against */
	PROOF_AWAITED,   /* its segments wait, as if past a gap */
	PROOF_GIVEN,     /* it has echoed the SYN-ACK, or the server has acknowledged its bytes */
};

/* A segment that lies past a gap. */
struct early {
	TAILQ_ENTRY(early) link;
	struct recorded segment;
	char bytes[];
};

struct conversation {
	struct flow flow;
	LIST_ENTRY(conversation) in_table;
	TAILQ_ENTRY(conversation) by_silence;
	struct conversations *all;
	struct client *client; /* from its first bytes until its end */
	struct framer framer;
	TAILQ_HEAD(early_list, early) early; /* in order */
	struct alarm gap_alarm;
	uint32_t early_count;
	uint32_t first, next; /* sequence numbers of bytes */
	uint32_t echo;        /* what acknowledges the server's SYN-ACK */
	enum proof proof;
	uint16_t service;
	bool is_joined; /* it began before the capture */
	bool has_heard_server;
	bool has_ended;
};

struct conversations {
	struct crowd *crowd;
	const struct policy *policy;
	struct hash_key key;
	TAILQ_HEAD(, conversation) by_silence; /* the longest first */
	uint32_t count, capacity;
	LIST_HEAD(slot, conversation) table[];
};

struct conversations *conversations_create(struct crowd *crowd, const struct policy *policy,
					   uint32_t capacity)
{
	struct conversations *all = ALLOCATE(struct conversations, capacity * sizeof(struct slot));
	uint8_t secret[HASH_SECRET_BYTES];

	arc4random_buf(secret, sizeof(secret));
	hash_key_init(&all->key, hash_fastest_kind(), secret);
	all->crowd = crowd;
	all->policy = policy;
	all->capacity = capacity;
	TAILQ_INIT(&all->by_silence);
	return all;
}

static struct replay_tally *tally_of(const struct conversation *talk)
{
	return talk->all->crowd->tally;
}

static void end(struct conversation *talk, enum breaking_off how)
{
	if (talk->has_ended)
		return;
	if (talk->client && framer_is_in_request(&talk->framer)) {
		tally_of(talk)->cut_requests += how == BREAK_FOR_GAP;
		client_break_off(talk->client, how);
	}
	if (talk->client) {
		client_finish(talk->client);
	} else if (talk->next == talk->first && !talk->is_joined) {
		tally_of(talk)->silent_connections++;
		crowd_knock(talk->all->crowd, &talk->flow.remote, talk->service);
	}
	talk->client = NULL;
	talk->has_ended = true;
	framer_clear(&talk->framer);
}

static bool needs_preamble(const struct conversation *talk)
{
	const struct policy *policy = talk->all->policy;
	const struct policy_service *service = &policy->services[talk->service];

	return service->client_naming == CLIENT_IN_PROXY_PROTOCOL &&
	       policy_trusts(policy, service, &talk->flow.remote);
}

/* Takes a PROXY header off the first bytes that were captured. */
static void meet_client(struct conversation *talk, struct span *bytes)
{
	struct span preamble = {bytes->data, preamble_length(*bytes)};

	*bytes = span_after(*bytes, preamble.length);
	if (preamble.length == 0 && talk->is_joined && needs_preamble(talk)) {
		tally_of(talk)->nameless_connections++;
		end(talk, BREAK_FOR_GAP);
	} else {
		talk->client = client_create(talk->all->crowd, &talk->flow.remote, talk->service,
					     preamble);
	}
}

static void pass_on(struct conversation *talk, struct span bytes)
{
	if (!talk->client)
		meet_client(talk, &bytes);
	if (talk->framer.state == FRAMER_BETWEEN && starts_like_tls(bytes)) {
		tally_of(talk)->encrypted_connections++;
		end(talk, BREAK_FOR_GAP);
	}
	while (!talk->has_ended && bytes.length > 0) {
		struct request_part part = framer_next(&talk->framer, &bytes);

		if (part.is_stray)
			tally_of(talk)->stray_bytes += part.bytes.length;
		else
			client_send(talk->client, &part);
	}
}

static void skip_to(struct conversation *talk, uint32_t sequence)
{
	if (talk->has_ended || !sequence_before(talk->next, sequence))
		return;
	if (framer_is_in_request(&talk->framer))
		client_break_off(talk->client, BREAK_FOR_GAP);
	tally_of(talk)->cut_requests += framer_skip(&talk->framer, sequence - talk->next);
	talk->next = sequence;
}

/* For a segment that starts no later than the next byte. */
static void take_in_order(struct conversation *talk, const struct recorded *segment)
{
	uint32_t known = talk->next - segment->sequence;

	if (!talk->has_ended && known < segment->payload.length) {
		talk->next = segment->sequence + segment->payload.length;
		pass_on(talk, span_after(segment->payload, known));
	}
	skip_to(talk, segment->sequence + segment->payload_length);
	if (segment->flags & SEGMENT_FIN && known <= segment->payload_length)
		end(talk, BREAK_WITH_FIN);
}

/* Goes on as far as it can, and gives up on any gap that ends by `lost_until`. */
static void take_early(struct conversation *talk, uint32_t lost_until)
{
	struct wire *wire = talk->all->crowd->wire;
	struct early *early = TAILQ_FIRST(&talk->early);

	while (early && talk->proof != PROOF_AWAITED &&
	       !sequence_before(sequence_max(talk->next, lost_until), early->segment.sequence)) {
		struct early *taken = early;

		early = TAILQ_NEXT(taken, link);
		TAILQ_REMOVE(&talk->early, taken, link);
		talk->early_count--;
		timer_stop(&talk->gap_alarm.timer);
		skip_to(talk, taken->segment.sequence);
		take_in_order(talk, &taken->segment);
		deallocate(taken);
	}
	if (early && talk->gap_alarm.timer.tick == 0)
		timer_set(&wire->alarms, &talk->gap_alarm.timer,
			  wire_now_ns(wire) + (talk->has_heard_server ? TWO_SIDED_PATIENCE_NS
								      : ONE_SIDED_PATIENCE_NS));
}

static void drop_unproven(struct conversation *talk)
{
	tally_of(talk)->unproven_connections++;
	for (struct early *early = TAILQ_FIRST(&talk->early), *next; early; early = next) {
		next = TAILQ_NEXT(early, link);
		deallocate(early);
	}
	TAILQ_INIT(&talk->early);
	talk->early_count = 0;
	timer_stop(&talk->gap_alarm.timer);
	end(talk, BREAK_FOR_GAP);
}

static void give_up_gaps(struct conversation *talk)
{
	if (talk->proof == PROOF_AWAITED && talk->early_count > 0)
		drop_unproven(talk);
	take_early(talk, talk->next + MOST_DISTANCE_BYTES);
}

static void on_gap_alarm(struct alarm *alarm)
{
	give_up_gaps(CONTAINER_OF(alarm, struct conversation, gap_alarm));
}

static void keep_early(struct conversation *talk, const struct recorded *segment)
{
	struct early *early = ALLOCATE(struct early, segment->payload.length);
	struct early *before = TAILQ_LAST(&talk->early, early_list);

	early->segment = *segment;
	early->segment.payload.data = early->bytes;
	span_put(early->bytes, segment->payload);
	while (before && sequence_before(segment->sequence, before->segment.sequence))
		before = TAILQ_PREV(before, early_list, link);
	if (before)
		TAILQ_INSERT_AFTER(&talk->early, before, early, link);
	else
		TAILQ_INSERT_HEAD(&talk->early, early, link);
	if (++talk->early_count > MOST_EARLY_SEGMENTS)
		give_up_gaps(talk);
}

static void forget(struct conversations *all, struct conversation *talk)
{
	give_up_gaps(talk);
	end(talk, BREAK_FOR_GAP);
	LIST_REMOVE(talk, in_table);
	TAILQ_REMOVE(&all->by_silence, talk, by_silence);
	all->count--;
	deallocate(talk);
}

static struct slot *slot_of(struct conversations *all, const struct flow *flow)
{
	return &all->table[hash_reduce(flow_hash(&all->key, flow, 0), all->capacity)];
}

static struct conversation *find(struct conversations *all, const struct flow *flow)
{
	struct conversation *talk = LIST_FIRST(slot_of(all, flow));

	while (talk && !flow_equal(&talk->flow, flow))
		talk = LIST_NEXT(talk, in_table);
	return talk;
}

static struct conversation *begin(struct conversations *all, const struct recorded *segment,
				  const struct replay_server *server)
{
	struct conversation *talk = ALLOCATE(struct conversation, 0);
	struct slot *slot = slot_of(all, &segment->flow);

	if (all->count == all->capacity)
		forget(all, TAILQ_FIRST(&all->by_silence));
	talk->flow = segment->flow;
	talk->all = all;
	talk->service = server->service;
	talk->first = talk->next = segment->sequence;
	talk->is_joined = !(segment->flags & SEGMENT_SYN);
	talk->proof = talk->is_joined && server->answers_syns ? PROOF_AWAITED : PROOF_NOT_ASKED;
	talk->gap_alarm.ring = on_gap_alarm;
	TAILQ_INIT(&talk->early);
	LIST_INSERT_HEAD(slot, talk, in_table);
	TAILQ_INSERT_TAIL(&all->by_silence, talk, by_silence);
	all->count++;
	tally_of(talk)->connections++;
	tally_of(talk)->joined_connections += talk->is_joined;
	return talk;
}

static bool belongs_to(const struct conversation *talk, const struct recorded *segment)
{
	if (segment->flags & SEGMENT_SYN)
		return segment->sequence == talk->first;
	return sequence_within(segment->sequence, talk->next - MOST_DISTANCE_BYTES,
			       talk->next + MOST_DISTANCE_BYTES);
}

static bool can_begin(const struct recorded *segment)
{
	return segment->flags & SEGMENT_SYN || starts_like_request(segment->payload) ||
	       starts_like_tls(segment->payload) || preamble_length(segment->payload) > 0;
}

/* NULL for a segment from the middle of nowhere. */
static struct conversation *conversation_of(struct conversations *all,
					    const struct recorded *segment,
					    const struct replay_server *server)
{
	struct conversation *talk = find(all, &segment->flow);

	if (talk && belongs_to(talk, segment)) {
		TAILQ_REMOVE(&all->by_silence, talk, by_silence);
		TAILQ_INSERT_TAIL(&all->by_silence, talk, by_silence);
		return talk;
	}
	if (!can_begin(segment))
		return NULL;
	if (talk)
		forget(all, talk);
	return begin(all, segment, server);
}

void conversations_hear_client(struct conversations *all, const struct recorded *heard,
			       const struct replay_server *server)
{
	struct recorded segment = *heard;

	segment.sequence += !!(segment.flags & SEGMENT_SYN);

	struct conversation *talk = conversation_of(all, &segment, server);
	if (talk && talk->proof == PROOF_AWAITED && !talk->is_joined &&
	    segment.flags & SEGMENT_ACK && segment.acknowledgement == talk->echo)
		talk->proof = PROOF_GIVEN;
	if (!talk) {
		all->crowd->tally->stray_bytes += segment.payload_length;
	} else if (segment.flags & SEGMENT_RST) {
		give_up_gaps(talk);
		end(talk, BREAK_WITH_RESET);
	} else if (!talk->has_ended && (segment.payload_length || segment.flags & SEGMENT_FIN)) {
		if (talk->proof == PROOF_AWAITED || sequence_before(talk->next, segment.sequence))
			keep_early(talk, &segment);
		else
			take_in_order(talk, &segment);
		take_early(talk, talk->next);
	}
}

void conversations_hear_server(struct conversations *all, const struct recorded *segment)
{
	struct flow flow = flow_reversed(&segment->flow);
	struct conversation *talk = find(all, &flow);

	if (!talk || !(segment->flags & SEGMENT_ACK))
		return;
	if (recorded_answers_syn(segment) && talk->proof != PROOF_GIVEN &&
	    talk->next == talk->first) {
		talk->proof = PROOF_AWAITED;
		talk->echo = segment->sequence + 1;
	} else if (!(segment->flags & SEGMENT_RST) &&
		   sequence_before(talk->first, segment->acknowledgement)) {
		talk->proof = PROOF_GIVEN;
	}
	talk->has_heard_server = true;
	if (sequence_within(segment->acknowledgement, talk->next, talk->next + MOST_DISTANCE_BYTES))
		take_early(talk, segment->acknowledgement);
}

void conversations_destroy(struct conversations *all)
{
	for (struct conversation *talk = TAILQ_FIRST(&all->by_silence), *next; talk; talk = next) {
		next = TAILQ_NEXT(talk, by_silence);
		forget(all, talk);
		wire_settle(all->crowd->wire);
	}
	deallocate(all);
}
