#include "door/refusal.h"

#include "common/replies.h"
#include "door/cookie.h"
#include "http/cors.h"
#include "http/fields.h"
#include "http/reply.h"

#define TOO_LONG UINT16_MAX

/* What decides a refusal's bytes, but for the parts that quote the request. */
struct occasion {
	const struct ruling *ruling;
	const struct policy_origin *origin; /* NULL unless it is allowed */
	int64_t opens_at_s;
};

static bool add_part(struct wording *wording, struct span part)
{
	if (part.length > sizeof(wording->bytes) - wording->length)
		return false;
	span_put(wording->bytes + wording->length, part);
	wording->length += part.length;
	return true;
}

static bool word(struct wording *wording, const struct door *door, const struct visit *visit,
		 const struct policy_reply *reply, const struct occasion *occasion)
{
	const struct policy *policy = door->policy;

	wording->length = 0;
	if (!add_part(wording, policy_span(policy, reply->head)) ||
	    (occasion->origin &&
	     !add_part(wording, cors_lines(policy, visit->service, occasion->ruling->reply))))
		return false;
	wording->head_length = wording->length;
	if (visit->reply_style & HTTP_REPLY_WITHOUT_BODY)
		return true;
	if (!add_part(wording, policy_span(policy, reply->body)))
		return false;
	http_stamp_body(wording->bytes + wording->head_length, 0, reply->body.length, reply,
			occasion->opens_at_s);
	return true;
}

/* Leaves the length TOO_LONG if the text does not fit. */
static void compose(struct refusal_text *text, const struct wording *wording,
		    const struct visit *visit, unsigned style, uint32_t retry_after_s)
{
	struct http_blanks blanks = {http_first_value(&visit->http.head, CORS_ORIGIN),
				     visit->awaits_weighing ? &visit->http : NULL};
	struct span body = {wording->bytes + wording->head_length,
			    wording->length - wording->head_length};
	char filled[DOOR_MOST_REFUSAL_BYTES];
	struct http_writer head = {filled, 0, sizeof(filled)};

	text->length = TOO_LONG;
	if (!http_fill_blanks(&head, (struct span){wording->bytes, wording->head_length}, &blanks))
		return;

	size_t head_length = http_write_reply_head(text->bytes, (struct span){filled, head.length},
						   style, retry_after_s);
	if (head_length + body.length > DOOR_MOST_REFUSAL_BYTES)
		return;
	text->length = (uint16_t)(span_put(text->bytes + head_length, body) - text->bytes);
	text->checksum_sum = checksum_sum(text->bytes, text->length);
}

void refusal_forget_texts(struct door *door)
{
	for (size_t i = 0; i < ARRAY_LENGTH(door->recent_refusals); i++)
		door->recent_refusals[i].identity = 0;
}

static void prepare(struct refusal_text *text, struct door *door, const struct visit *visit,
		    const struct policy_reply *reply, const struct occasion *occasion)
{
	const struct ruling *ruling = occasion->ruling;
	struct wording wording;
	bool is_new;

	text->length = TOO_LONG;
	if (word(&wording, door, visit, reply, occasion))
		compose(text, &wording, visit, visit->reply_style, ruling->retry_after_s);
	if (text->length == TOO_LONG)
		return;
	text->verdict = reply_descriptions[ruling->reply].verdict;
	text->is_refusal = verdict_is_refusal(text->verdict);
	text->record = (struct spent_cookie){
		.retry_after_s = ruling->retry_after_s,
		.sequence_span = text->length + 1,
		.reply = ruling->reply,
		.style = visit->reply_style,
		.wording = wordings_keep(&door->wordings, &wording, &is_new),
	};
	if (is_new) /* some may name the wording that gave way */
		refusal_forget_texts(door);
}

static void learn(struct refusal_text *text, uint64_t identity, struct door *door,
		  const struct visit *visit, struct occasion occasion)
{
	const struct ruling *ruling = occasion.ruling;
	const struct policy_reply *reply = policy_reply_for(
		door->policy, ruling->route, reply_wording(ruling->reply, ruling->retry_after_s));

	prepare(text, door, visit, reply, &occasion);
	text->identity = reply->quotes_request ? 0 : identity;
	text->opens_at_s = occasion.opens_at_s;
}

static struct occasion occasion_of(const struct door *door, const struct visit *visit,
				   const struct ruling *ruling)
{
	struct occasion occasion = {.ruling = ruling};

	if (cors_applies(visit->service))
		occasion.origin = cors_origin_of(door->policy, visit->service, &visit->http.head);
	if (ruling->reply == REPLY_NOT_OPEN)
		occasion.opens_at_s =
			http_opening_time(door->network->now_ns, judge_unix_offset_ns(door->judge),
					  ruling->retry_after_s);
	return occasion;
}

_Static_assert(POLICY_MAX_ROUTES <= 1 << 10 && POLICY_MAX_ORIGINS < 1 << 12,
	       "an identity has room for a route and an origin");

static uint64_t identity_of(const struct visit *visit, const struct ruling *ruling)
{
	return (uint64_t)ruling->retry_after_s << 32 | (uint32_t)ruling->route << 10 |
	       (uint32_t)ruling->reply << 5 | (uint32_t)visit->reply_style << 1 | 1;
}

static struct refusal_text *place_of(struct door *door, uint64_t identity)
{
	return &door->recent_refusals[hash_reduce(identity * HASH_SCATTER,
						  ARRAY_LENGTH(door->recent_refusals))];
}

OUT_OF_LINE static const struct refusal_text *
recall_by_occasion(struct door *door, const struct visit *visit, const struct ruling *ruling)
{
	struct occasion occasion = occasion_of(door, visit, ruling);
	uint64_t identity = identity_of(visit, ruling);

	if (occasion.origin)
		identity |= (uint64_t)(occasion.origin - door->policy->answers.origins + 1) << 20;

	struct refusal_text *text = place_of(door, identity);
	if (text->identity != identity || text->opens_at_s != occasion.opens_at_s)
		learn(text, identity, door, visit, occasion);
	return text;
}

static const struct refusal_text *recall(struct door *door, const struct visit *visit,
					 const struct ruling *ruling)
{
	uint64_t identity = identity_of(visit, ruling);
	const struct refusal_text *text = place_of(door, identity);

	if (UNLIKELY(text->identity != identity || cors_applies(visit->service) ||
		     ruling->reply == REPLY_NOT_OPEN))
		return recall_by_occasion(door, visit, ruling);
	return text;
}

static void send_text(const struct visit *visit, const struct refusal_text *text)
{
	struct segment reply = {
		.sequence = visit->segment.acknowledgement,
		.acknowledgement = segment_end(&visit->segment),
		.window = DOOR_WINDOW,
		.payload_length = text->length,
		.flags = SEGMENT_ACK | SEGMENT_PSH | SEGMENT_FIN,
	};

	memcpy(segment_reply_content(&visit->packet), text->bytes, text->length);
	segment_reply_summed(&visit->packet, &reply, text->checksum_sum);
}

static void send_and_remember(struct door *door, const struct visit *visit,
			      const struct refusal_text *text)
{
	struct spent_cookie refusal = text->record;

	refusal.cookie = visit_cookie(visit);
	send_text(visit, text);
	spent_record_refusal(door->spent, visit->flow_hash, &refusal, door->network->now_ns,
			     door->network->counters);
}

static bool fits_one_segment(const struct visit *visit, const struct refusal_text *text)
{
	struct syn_options client = cookie_options(visit_cookie(visit), visit->packet.is_ipv4);
	size_t window = (size_t)visit->segment.window << client.window_shift;

	return text->length <= MIN(window, client.mss);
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

static void give(struct door *door, const struct visit *visit, const struct ruling *ruling,
		 const struct refusal_text *text)
{
	struct counters *counters = door->network->counters;
	enum verdict verdict = text->verdict;

	/* Now, since the reply is written over the request. */
	if (sampler_is_due(door->sampler, verdict, door->network->now_ns))
		sample(door, visit, ruling->route, verdict);
	if (UNLIKELY(ruling->is_offence))
		admit_note_offence(door->judge, door->workspace, &visit->question,
				   door->network->now_ns);
	send_and_remember(door, visit, text);
	count_request(counters, ruling->route, verdict);
	COUNTER_ADD(counters->events[EVENT_DOOR_REFUSALS], text->is_refusal);
}

bool refusal_give(struct door *door, const struct visit *visit, const struct ruling *ruling)
{
	const struct refusal_text *text = recall(door, visit, ruling);

	if (!fits_one_segment(visit, text))
		return false;
	give(door, visit, ruling, text);
	return true;
}

static void prepare_built_in(struct refusal_text *text, struct door *door,
			     const struct visit *visit, const struct ruling *ruling)
{
	const struct policy_reply *reply = &door->policy->short_replies[ruling->reply];
	struct occasion occasion = occasion_of(door, visit, ruling);

	prepare(text, door, visit, reply, &occasion);
	if (occasion.origin && !fits_one_segment(visit, text))
		prepare(text, door, visit, reply, &(struct occasion){.ruling = ruling});
}

OUT_OF_LINE void refusal_give_built_in(struct door *door, const struct visit *visit,
				       const struct ruling *ruling)
{
	struct refusal_text text;

	prepare_built_in(&text, door, visit, ruling);
	give(door, visit, ruling, &text);
}

OUT_OF_LINE void refusal_repeat(struct door *door, const struct visit *visit,
				const struct spent_cookie *spent)
{
	const struct wording *wording = wordings_find(&door->wordings, spent->wording);
	struct ruling ruling = {.reply = spent->reply, .retry_after_s = spent->retry_after_s};
	struct refusal_text text;

	count_event(door->network->counters, EVENT_REFUSALS_REPEATED);
	if (wording)
		compose(&text, wording, visit, spent->style, spent->retry_after_s);
	if (wording && text.length + 1 == spent->sequence_span) {
		send_text(visit, &text);
		return;
	}
	if (!verdict_is_refusal(reply_descriptions[ruling.reply].verdict))
		ruling.reply = REPLY_OVERLOADED;
	prepare_built_in(&text, door, visit, &ruling);
	send_and_remember(door, visit, &text);
}
