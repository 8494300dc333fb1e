#include "door/refusal.h"

#include "door/cookie.h"
#include "http/reply.h"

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

OUT_OF_LINE static void compose(struct refusal_text *text, const struct policy *policy,
				const struct spent_cookie *refusal)
{
	struct reply_text parts = text_of(policy, refusal);
	size_t head_length =
		http_write_reply_head(text->bytes, parts.head, refusal->style & ~REFUSAL_BUILT_IN,
				      refusal->retry_after_s);

	text->length = (uint16_t)(span_put(text->bytes + head_length, parts.body) - text->bytes);
	text->checksum_sum = checksum_sum(text->bytes, text->length);
}

static const struct refusal_text *recall(struct door *door, const struct spent_cookie *refusal)
{
	uint64_t identity = (uint64_t)refusal->retry_after_s << 32 | refusal->reply << 16 |
			    refusal->style << 8 | 1;
	struct refusal_text *text = &door->recent_refusals[hash_reduce(
		identity * HASH_SCATTER, ARRAY_LENGTH(door->recent_refusals))];

	if (UNLIKELY(text->identity != identity)) {
		text->identity = identity;
		compose(text, door->policy, refusal);
	}
	return text;
}

/* Returns the length of the reply. */
static uint16_t send_refusal(struct door *door, const struct visit *visit,
			     const struct spent_cookie *refusal)
{
	const struct packet *packet = &visit->packet;
	const struct refusal_text *text = recall(door, refusal);
	struct segment reply = {
		.sequence = refusal->cookie + 1,
		.acknowledgement = segment_end(&visit->segment),
		.window = DOOR_WINDOW,
		.payload_length = text->length,
		.flags = SEGMENT_ACK | SEGMENT_PSH | SEGMENT_FIN,
	};

	memcpy(segment_reply_content(packet), text->bytes, text->length);
	segment_reply_summed(packet, &reply, text->checksum_sum);
	return text->length;
}

/* A built-in reply is sent even into a smaller window: there is no other way to answer. */
static bool fits_one_segment(const struct visit *visit, struct reply_text text)
{
	struct syn_options client = cookie_options(visit_cookie(visit), visit->packet.is_ipv4);
	size_t window = (size_t)visit->segment.window << client.window_shift;

	return text.head.length + text.body.length + HTTP_REPLY_GROWTH_BYTES <=
	       MIN(window, MIN(client.mss, DOOR_MOST_REFUSAL_BYTES));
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

	if (!(extra_style & REFUSAL_BUILT_IN) &&
	    !fits_one_segment(visit, text_of(door->policy, &refusal)))
		return false;
	refusal.sequence_span = send_refusal(door, visit, &refusal) + 1;
	spent_record_refusal(door->spent, visit->flow_hash, &refusal, door->network->now_ns,
			     counters);
	count_request(counters, ruling->route, reply_descriptions[ruling->reply].verdict);
	count_event(counters, EVENT_DOOR_REFUSALS);
	return true;
}

OUT_OF_LINE void refusal_repeat(struct door *door, const struct visit *visit,
				const struct spent_cookie *spent)
{
	send_refusal(door, visit, spent);
	count_event(door->network->counters, EVENT_REFUSALS_REPEATED);
}
