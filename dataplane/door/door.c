#include "door/door.h"

#include "admit/own_answer.h"
#include "door/cookie.h"
#include "door/refusal.h"
#include "http/reply.h"

static void answer_syn(const struct visit *visit, struct syn_options offer, uint32_t cookie)
{
	const struct packet *packet = &visit->packet;
	struct syn_options answer = offer;

	answer.mss = interface_mss(packet->interface, packet->is_ipv4);
	answer.window_shift = SEGMENT_WINDOW_SHIFT;

	/* Data in a SYN is not acknowledged, so the client sends it again after the handshake. */
	struct segment reply = {
		.sequence = cookie,
		.acknowledgement = visit->segment.sequence + 1,
		.window = DOOR_WINDOW,
		.flags = SEGMENT_SYN | SEGMENT_ACK,
	};
	segment_reply_to_syn(packet, reply, &answer);
}

/* Cookies get a loop of their own, in which the CPU works on several at a time. */
void door_answer_syns(struct door *door, struct visit *const *visits, unsigned count)
{
	struct syn_options offers[DOOR_MOST_VISITS];
	uint32_t cookies[DOOR_MOST_VISITS];
	uint64_t now_ns = cookie_clock_ns(door->network);
	unsigned answered = count;

	for (unsigned i = 0; i < count; i++) {
		const struct visit *visit = visits[i];

		offers[i] = segment_read_syn_options(&visit->packet, &visit->segment);
		cookies[i] = cookie_make(&door->cookie_key, &visit->packet.flow,
					 visit->segment.sequence, &offers[i], now_ns);
	}
	for (unsigned i = 0; i < count; i++) {
		if (LIKELY(offers[i].mss >= SEGMENT_DEFAULT_MSS)) {
			answer_syn(visits[i], offers[i], cookies[i]);
		} else {
			count_drop(door->network->counters, DROP_TINY_MSS);
			answered--;
		}
	}
	COUNTER_ADD(door->network->counters->events[EVENT_SYNS_ANSWERED], answered);
}

/* Where bytes pass through, the server may speak first, so the handshake's ACK counts too. */
static bool is_first_data(const struct visit *visit)
{
	return visit->stream_offset == 0 &&
	       (visit->segment.payload_length > 0 || UNLIKELY(visit->protocol == PROTOCOL_TCP));
}

static void settle_case(struct visit *visit, struct ruling ruling)
{
	visit->request.bucket_count = 0;
	visit->request.dry.applies = false;
	visit->request.ruling = ruling;
}

OUT_OF_LINE static void settle_own_answer(struct door *door, struct visit *visit)
{
	struct ruling answer;

	if (own_answer_to_routed(door->judge, door->workspace, &visit->question, &visit->request,
				 &answer))
		settle_case(visit, answer);
}

static void prepare_case(struct door *door, struct visit *visit, const struct http_request *http,
			 struct span body)
{
	const struct http_head *head = &http->head;
	bool is_counted = head->framing == HTTP_LENGTH;

	visit->has_oversized_body =
		is_counted && head->content_length > door->policy->sizes.inspected_body_bytes;
	if (http->expects_continue && body.length == 0)
		visit->reply_style |= HTTP_REPLY_AFTER_CONTINUE;

	bool is_whole =
		is_counted && !visit->has_oversized_body && body.length >= head->content_length;
	visit->question = (struct admit_request){
		.service = visit->service,
		.client = visit->packet.flow.remote,
		.http = http,
		.body = {body.data, is_whole ? head->content_length : 0},
		.has_body = is_whole || head->framing == HTTP_NO_BODY,
		.body_is_too_large = visit->has_oversized_body,
		.client_is_cleared = !visit->is_blocked,
	};
	admit_route(door->judge, door->workspace, &visit->question, &visit->request);
	visit->awaits_weighing = true;
	if (UNLIKELY(door->policy->answers.has_any))
		settle_own_answer(door, visit);
}

/* For a request that never reaches the judge. */
static void settle_unread(struct visit *visit, enum reply_kind reply)
{
	settle_case(visit, (struct ruling){.kind = RULING_REFUSE,
					   .reply = reply,
					   .route = policy_unmatched_route(visit->service)});
}

OUT_OF_LINE ONE_PIECE static void read_request(struct door *door, struct visit *visit)
{
	struct span payload = segment_payload(&visit->packet, &visit->segment);
	enum http_parse parse = HTTP_INCOMPLETE;
	struct http_request *http = &visit->http;

	http->is_head = false;
	http->head.field_count = 0;
	/* A proxy's connection carries many clients' requests, so the door must not close it. */
	if (!visit->is_from_proxy && visit->protocol == PROTOCOL_HTTP)
		parse = http_parse_request(payload, door->policy->sizes.head_bytes, http);

	visit->reply_style = HTTP_REPLY_CLOSE | (http->is_head ? HTTP_REPLY_WITHOUT_BODY : 0);
	visit->needs_connection = parse == HTTP_INCOMPLETE;
	if (LIKELY(parse == HTTP_COMPLETE))
		prepare_case(door, visit, http, span_after(payload, http->head.bytes.length));
	else if (parse == HTTP_INCOMPLETE)
		settle_unread(visit, REPLY_OVERLOADED); /* stands only if there is no room */
	else
		settle_unread(visit, http_reply_for_parse(parse));
}

void door_read_cookies(const struct door *door, struct visit *const *visits, unsigned count)
{
	uint64_t now_ns = cookie_clock_ns(door->network);

	for (unsigned i = 0; i < count; i++) {
		struct visit *visit = visits[i];

		visit->stream_offset =
			cookie_offset(&door->cookie_key, &visit->packet.flow, visit_cookie(visit),
				      visit->segment.sequence, now_ns);
	}
}

bool door_examine(struct door *door, struct visit *visit)
{
	const struct segment *segment = &visit->segment;

	if (UNLIKELY(segment->flags & (SEGMENT_RST | SEGMENT_SYN)))
		return true;
	visit->is_examined = true;
	if (!is_first_data(visit))
		return visit->stream_offset != 0 || segment_end(segment) != segment->sequence;
	read_request(door, visit);
	return true;
}

void door_prefetch(const struct door *door, const struct visit *visit)
{
	spent_prefetch(door->spent, visit->flow_hash, visit_cookie(visit));
}

void door_weigh(struct door *door, struct visit *const *visits, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		admit_prefetch_item(door->judge, &visits[i]->request);
	for (unsigned i = 0; i < count; i++)
		admit_weigh(door->judge, door->workspace, &visits[i]->question, &visits[i]->request,
			    door->network->now_ns);
	for (unsigned i = 0; i < count; i++)
		admit_prefetch_buckets(door->judge, &visits[i]->request);
}

OUT_OF_LINE static void examine_late(struct door *door, struct visit *visit)
{
	door_examine(door, visit);
	door_weigh(door, &visit, visit->awaits_weighing);
}

/* Only a check: a connection asks the judge again, and spends the tokens then. */
static enum door_outcome judge_request(struct door *door, struct visit *visit)
{
	struct ruling *ruling = &visit->request.ruling;

	if (visit->needs_connection)
		return DOOR_WANTS_CONNECTION;
	if (ruling->kind != RULING_REFUSE || UNLIKELY(visit->request.dry.applies))
		*ruling = admit_decide(door->judge, door->workspace, &visit->request, ADMIT_CHECK,
				       door->network->now_ns);
	if (ruling->kind == RULING_NEEDS_BODY && visit->has_oversized_body) {
		ruling->kind = RULING_REFUSE;
		ruling->reply = REPLY_BODY_TOO_LARGE;
	}
	if (ruling->kind == RULING_REFUSE && refusal_give(door, visit, ruling))
		return DOOR_HANDLED;
	return DOOR_WANTS_CONNECTION;
}

static enum door_outcome receive_first_data(struct door *door, struct visit *visit)
{
	uint64_t now_ns = door->network->now_ns;
	const struct spent_cookie *spent =
		spent_find(&door->spent->refused, visit->flow_hash, visit_cookie(visit), now_ns);

	if (LIKELY(!spent))
		spent = spent_find(&door->spent->admitted, visit->flow_hash, visit_cookie(visit),
				   now_ns);
	if (LIKELY(!spent))
		return judge_request(door, visit);

	if (spent->reply == SPENT_ON_CONNECTION)
		count_drop(door->network->counters, DROP_SPENT_COOKIE);
	else
		refusal_repeat(door, visit, spent);
	return DOOR_HANDLED;
}

static enum door_outcome acknowledge(const struct visit *visit, uint32_t up_to, uint8_t flags)
{
	segment_reply(&visit->packet, &(struct segment){.sequence = visit->segment.acknowledgement,
							.acknowledgement = up_to,
							.window = DOOR_WINDOW,
							.flags = SEGMENT_ACK | flags});
	return DOOR_HANDLED;
}

static bool missed_our_reset(const struct door *door, const struct visit *visit)
{
	return spent_was_reset(door->spent, visit->flow_hash, visit->segment.sequence,
			       door->network->now_ns);
}

enum door_outcome door_decide(struct door *door, struct visit *visit)
{
	const struct segment *segment = &visit->segment;
	bool wants_answer = segment_end(segment) != segment->sequence;

	if (UNLIKELY(segment->flags & (SEGMENT_RST | SEGMENT_SYN)))
		return DOOR_STRANGER;
	if (UNLIKELY(!visit->is_examined))
		examine_late(door, visit);

	if (is_first_data(visit) && receive_first_data(door, visit) == DOOR_HANDLED)
		return DOOR_HANDLED;
	/*
	 * The client has our whole reply, so the rest of its body and its FIN can go. One such
	 * segment in 2^24 passes for a cookie, and must still open nothing.
	 */
	if (spent_is_acknowledged(&door->spent->refused, visit->flow_hash, segment->acknowledgement,
				  door->network->now_ns))
		return wants_answer ? acknowledge(visit, segment_end(segment), 0) : DOOR_HANDLED;
	if (is_first_data(visit))
		return DOOR_WANTS_CONNECTION;

	/* The handshake's own ACK, or the FIN of a connection that was never used. */
	if (visit->stream_offset == 0)
		return wants_answer ? acknowledge(visit, segment_end(segment), SEGMENT_FIN)
				    : DOOR_HANDLED;
	if (visit->stream_offset == COOKIE_OFFSET_PROBE)
		return acknowledge(visit, segment->sequence + 1, 0);

	/* Silence makes the client send its first segment again, which repairs either loss. */
	if (visit->stream_offset <= DOOR_WINDOW && !missed_our_reset(door, visit)) {
		count_drop(door->network->counters, DROP_EARLY_SEGMENT);
		return DOOR_HANDLED;
	}
	return DOOR_STRANGER;
}

void door_refuse_without_room(struct door *door, struct visit *visit)
{
	struct ruling *ruling = &visit->request.ruling;

	if (ruling->kind != RULING_REFUSE ||
	    !verdict_is_refusal(reply_descriptions[ruling->reply].verdict))
		*ruling = (struct ruling){.reply = REPLY_OVERLOADED, .route = ruling->route};
	if (!refusal_give(door, visit, ruling))
		refusal_give_built_in(door, visit, ruling);
}

OUT_OF_LINE void door_dismiss(struct door *door, const struct visit *visit)
{
	count_drop(door->network->counters, DROP_STRANGER);
	if (segment_end(&visit->segment) != visit->segment.sequence ||
	    missed_our_reset(door, visit))
		segment_reply_reset(&visit->packet, &visit->segment);
}
