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

static struct reply_text text_as_worded(const struct door *door, const struct spent_cookie *refusal)
{
	unsigned wording = refusal->style & REFUSAL_WORDING_BITS;
	const struct former_wording *former =
		&door->former_wordings[refusal->reply][wording / REFUSAL_WORDING_STEP];

	if (refusal->style & REFUSAL_BUILT_IN || wording == door->wording_styles[refusal->reply])
		return text_of(door->policy, refusal);
	return (struct reply_text){
		{former->bytes, former->head_length},
		{former->bytes + former->head_length,
		 refusal->style & HTTP_REPLY_WITHOUT_BODY ? 0 : former->body_length},
	};
}

static size_t most_bytes_of(struct reply_text text)
{
	return text.head.length + text.body.length + HTTP_REPLY_GROWTH_BYTES;
}

OUT_OF_LINE static void compose(struct refusal_text *text, const struct door *door,
				const struct spent_cookie *refusal)
{
	struct reply_text parts = text_as_worded(door, refusal);
	size_t head_length =
		http_write_reply_head(text->bytes, parts.head,
				      refusal->style & ~(REFUSAL_BUILT_IN | REFUSAL_WORDING_BITS),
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
		compose(text, door, refusal);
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

	return most_bytes_of(text) <= MIN(window, MIN(client.mss, DOOR_MOST_REFUSAL_BYTES));
}

OUT_OF_LINE static void sample(struct door *door, const struct visit *visit, uint16_t route,
			       enum verdict verdict)
{
	struct admit_request unread = {.service = visit->service,
				       .client = visit->packet.flow.remote};
	struct sampled_request taken = {
		.judge = door->judge,
		.workspace = door->workspace,
		.request = visit->awaits_weighing ? &visit->question : &unread,
		.route = route,
		.verdict = verdict,
	};

	sampler_take(door->sampler, &taken, door->network->now_ns);
}

bool refusal_give(struct door *door, const struct visit *visit, const struct ruling *ruling,
		  uint8_t extra_style)
{
	struct counters *counters = door->network->counters;
	enum verdict verdict = reply_descriptions[ruling->reply].verdict;
	struct spent_cookie refusal = {
		.cookie = visit_cookie(visit),
		.retry_after_s = ruling->retry_after_s,
		.reply = (uint8_t)ruling->reply,
		.style = visit->reply_style | extra_style | door->wording_styles[ruling->reply],
	};

	if (!(extra_style & REFUSAL_BUILT_IN) &&
	    !fits_one_segment(visit, text_of(door->policy, &refusal)))
		return false;
	/* Now, since the reply is written over the request. */
	if (sampler_is_due(door->sampler, verdict, door->network->now_ns))
		sample(door, visit, ruling->route, verdict);
	if (UNLIKELY(ruling->is_offence))
		admit_note_offence(door->judge, door->workspace, &visit->question,
				   door->network->now_ns);
	refusal.sequence_span = send_refusal(door, visit, &refusal) + 1;
	spent_record_refusal(door->spent, visit->flow_hash, &refusal, door->network->now_ns,
			     counters);
	count_request(counters, ruling->route, verdict);
	count_event(counters, EVENT_DOOR_REFUSALS);
	return true;
}

/* False once so many reloads have reworded the reply that its number means another text. */
static bool can_repeat(struct door *door, const struct spent_cookie *spent)
{
	struct reply_text text = text_as_worded(door, spent);

	return text.head.length > 0 && most_bytes_of(text) <= DOOR_MOST_REFUSAL_BYTES &&
	       recall(door, spent)->length + 1 == spent->sequence_span;
}

OUT_OF_LINE void refusal_repeat(struct door *door, const struct visit *visit,
				const struct spent_cookie *spent)
{
	if (can_repeat(door, spent)) {
		send_refusal(door, visit, spent);
	} else {
		struct spent_cookie refusal = *spent;

		refusal.style |= REFUSAL_BUILT_IN;
		refusal.sequence_span = send_refusal(door, visit, &refusal) + 1;
		spent_record_refusal(door->spent, visit->flow_hash, &refusal, door->network->now_ns,
				     door->network->counters);
	}
	count_event(door->network->counters, EVENT_REFUSALS_REPEATED);
}

static void keep_wording(struct former_wording *former, struct reply_text text)
{
	if (most_bytes_of(text) > DOOR_MOST_REFUSAL_BYTES)
		text.body.length = 0; /* a HEAD may still have got the rest */
	if (most_bytes_of(text) > DOOR_MOST_REFUSAL_BYTES)
		text.head.length = 0;
	former->head_length = (uint16_t)text.head.length;
	former->body_length = (uint16_t)text.body.length;
	span_put(span_put(former->bytes, text.head), text.body);
}

/* Of a body too long for the door, only the length matters, and the head has that. */
static bool is_same_at_door(struct reply_text a, struct reply_text b)
{
	return span_equal(a.head, b.head) &&
	       (most_bytes_of(a) > DOOR_MOST_REFUSAL_BYTES || span_equal(a.body, b.body));
}

void refusal_change_wording(struct door *door, const struct policy *next)
{
	for (enum reply_kind reply = 0; reply < REPLY_COUNT; reply++) {
		struct spent_cookie plain = {.reply = (uint8_t)reply};
		struct reply_text text = text_of(door->policy, &plain);
		uint8_t *style = &door->wording_styles[reply];

		if (is_same_at_door(text, text_of(next, &plain)))
			continue;
		keep_wording(&door->former_wordings[reply][*style / REFUSAL_WORDING_STEP], text);
		*style = (*style + REFUSAL_WORDING_STEP) & REFUSAL_WORDING_BITS;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(door->recent_refusals); i++)
		door->recent_refusals[i].identity = 0;
}
