#include "door/refusal.h"

#include "door/cookie.h"
#include "http/reply.h"

/* Crosses any path. The door keeps nothing that "too big" could make it send again. */
#define MOST_REFUSAL_BYTES 1220

struct reply_text {
	struct span head;
	struct span body;
};

static struct reply_text text_of(const struct policy *policy, const struct spent_cookie *refusal)
{
	const struct policy_reply *replies =
		refusal->style & REFUSAL_BUILT_IN ? policy->short_replies : policy->replies;
	struct reply_text text = {policy_span(policy, replies[refusal->reply].head),
				  policy_span(policy, replies[refusal->reply].body)};

	if (refusal->style & HTTP_REPLY_WITHOUT_BODY)
		text.body.length = 0;
	return text;
}

/* Returns the length of the reply. */
static uint16_t send_refusal(const struct visit *visit, const struct spent_cookie *refusal,
			     struct reply_text text)
{
	const struct packet *packet = &visit->packet;
	char *start = (char *)segment_content_in(packet->frame, packet->interface, packet->is_ipv4);
	size_t head_length = http_write_reply_head(
		start, text.head, refusal->style & ~REFUSAL_BUILT_IN, refusal->retry_after_s);
	uint16_t length = (uint16_t)(span_put(start + head_length, text.body) - start);

	segment_reply(packet, &(struct segment){.sequence = refusal->cookie + 1,
						.acknowledgement = segment_end(&visit->segment),
						.window = DOOR_WINDOW,
						.payload_length = length,
						.flags = SEGMENT_ACK | SEGMENT_PSH | SEGMENT_FIN});
	return length;
}

/* A built-in reply is sent even into a smaller window: there is no other way to answer. */
static bool fits_one_segment(const struct visit *visit, struct reply_text text)
{
	struct syn_options client = cookie_options(visit_cookie(visit), visit->packet.is_ipv4);
	size_t window = (size_t)visit->segment.window << client.window_shift;

	return text.head.length + text.body.length + HTTP_REPLY_GROWTH_BYTES <=
	       MIN(window, MIN(client.mss, MOST_REFUSAL_BYTES));
}

bool refusal_give(struct door *door, const struct visit *visit, const struct ruling *ruling,
		  uint8_t extra_style)
{
	struct counters *counters = door->network->counters;
	struct spent_cookie refusal = {
		.cookie = visit_cookie(visit),
		.retry_after_s = ruling->retry_after_s,
		.reply = (uint8_t)ruling->reply,
		.style = visit->reply_style | extra_style,
	};
	struct reply_text text = text_of(door->policy, &refusal);

	if (!(extra_style & REFUSAL_BUILT_IN) && !fits_one_segment(visit, text))
		return false;
	refusal.sequence_span = send_refusal(visit, &refusal, text) + 1;
	spent_record_refusal(door->spent, visit->flow_hash, &refusal, door->network->now_ns,
			     counters);
	count_request(counters, ruling->route, reply_descriptions[ruling->reply].verdict);
	count_event(counters, EVENT_DOOR_REFUSALS);
	return true;
}

void refusal_repeat(struct door *door, const struct visit *visit, const struct spent_cookie *spent)
{
	send_refusal(visit, spent, text_of(door->policy, spent));
	count_event(door->network->counters, EVENT_REFUSALS_REPEATED);
}
