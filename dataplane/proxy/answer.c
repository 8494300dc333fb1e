/* Replies that we give ourselves on a connection, and what follows any reply. */
#include "common/replies.h"
#include "http/cors.h"
#include "http/reply.h"
#include "proxy/internal.h"

/* A session that holds a former policy has no route in it, and so gets the general reply. */
static const struct policy_reply *choose_text(const struct proxy *proxy,
					      const struct session *session)
{
	const struct exchange *exchange = &session->exchange;

	return policy_reply_for(session_policy(proxy, session),
				session->held_policy ? INDEX_GONE : exchange->route,
				exchange->own_reply.kind);
}

bool answer_begin(struct proxy *proxy, struct session *session, enum reply_kind kind,
		  uint32_t retry_after_s)
{
	struct own_reply *own = &session->exchange.own_reply;

	caching_fail(proxy, session, kind);
	backend_abort(proxy, session);
	*own = (struct own_reply){.kind = reply_wording(kind, retry_after_s),
				  .retry_after_s = retry_after_s};
	if (UNLIKELY(kind == REPLY_NOT_OPEN))
		own->opens_at_s = http_opening_time(
			proxy->network->now_ns, judge_unix_offset_ns(proxy->judge), retry_after_s);
	if (!choose_text(proxy, session)->quotes_request)
		request_drop_kept_head(proxy, session);
	return session_enter(session, PHASE_OWN_REPLY);
}

static unsigned style_of(const struct exchange *exchange)
{
	unsigned style = exchange->owes_continue ? HTTP_REPLY_AFTER_CONTINUE : 0;

	if (!exchange->keep_alive)
		return style | HTTP_REPLY_CLOSE;
	return exchange->is_http10 ? style | HTTP_REPLY_KEEP_ALIVE : style;
}

static enum relay_status discard_body(struct proxy *proxy, struct session *session)
{
	return relay_run(&session->exchange.upload, &proxy->relaying, &session->tcp, NULL);
}

/* A target too long to be quoted is left out. */
OUT_OF_LINE static struct span fill_head(struct proxy *proxy, struct session *session,
					 const struct policy_reply *reply)
{
	const struct policy *policy = session_policy(proxy, session);
	const struct exchange *exchange = &session->exchange;
	const struct policy_origin *origin =
		cors_origin_marked(policy, session->service, exchange->notes.origin_mark);
	struct span head = policy_span(policy, reply->head);
	struct span cors = SPAN("");
	struct http_writer writer = {proxy->scratch.body, 0, POLICY_MAX_HEAD_BYTES};
	struct http_blanks blanks = {.origin = SPAN("")};
	struct http_request request;

	if (origin) {
		blanks.origin = policy_span(policy, origin->text);
		cors = cors_lines(policy, session->service, exchange->own_reply.kind);
	}
	if (exchange->kept_head_bytes > 0) {
		request_parse_kept_head(proxy, session, &request);
		blanks.request = &request;
	}
	if (!http_fill_blanks(&writer, head, &blanks) ||
	    !http_fill_blanks(&writer, cors, &blanks)) {
		writer.length = 0;
		blanks.request = NULL;
		http_fill_blanks(&writer, head, &blanks);
		http_fill_blanks(&writer, cors, &blanks);
	}
	return (struct span){writer.bytes, writer.length};
}

static struct span write_head(struct proxy *proxy, struct session *session)
{
	struct exchange *exchange = &session->exchange;
	const struct policy_reply *reply = exchange->own_reply.text;
	struct span head = policy_span(session_policy(proxy, session), reply->head);
	char *text = proxy->scratch.rewritten;

	if (UNLIKELY(reply->quotes_request || exchange->notes.origin_mark))
		head = fill_head(proxy, session, reply);
	return (struct span){text, http_write_reply_head(text, head, style_of(exchange),
							 exchange->own_reply.retry_after_s)};
}

static struct span next_piece(struct proxy *proxy, const struct session *session, struct span body)
{
	const struct own_reply *own = &session->exchange.own_reply;
	struct span piece = span_after(body, own->body_sent);

	piece.length = MIN(piece.length, tcp_send_room(proxy->tcp, &session->tcp));
	if (LIKELY(own->text->stamp_count == 0))
		return piece;
	piece.length = MIN(piece.length, sizeof(proxy->scratch.body));
	span_put(proxy->scratch.body, piece);
	http_stamp_body(proxy->scratch.body, own->body_sent, piece.length, own->text,
			own->opens_at_s);
	return (struct span){proxy->scratch.body, piece.length};
}

bool answer_step_own_reply(struct proxy *proxy, struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct own_reply *own = &exchange->own_reply;
	struct span parts[2] = {SPAN("")};

	/* Many clients read nothing until they have written everything. */
	if (exchange->kept_head_bytes == 0)
		discard_body(proxy, session);
	if (!own->head_is_sent) {
		own->text = choose_text(proxy, session);
		parts[0] = write_head(proxy, session);
	}

	struct span body = exchange->is_head
				   ? SPAN("")
				   : policy_span(session_policy(proxy, session), own->text->body);
	parts[1] = next_piece(proxy, session, body);
	if (!tcp_write(proxy->tcp, &session->tcp, parts, ARRAY_LENGTH(parts)))
		return false;

	own->head_is_sent = true;
	own->body_sent += parts[1].length;
	if (UNLIKELY(exchange->kept_head_bytes > 0)) {
		request_drop_kept_head(proxy, session);
		discard_body(proxy, session);
	}
	return own->body_sent == body.length && session_enter(session, PHASE_FINISH_BODY);
}

bool answer_step_finish_body(struct proxy *proxy, struct session *session)
{
	enum relay_status upload = discard_body(proxy, session);

	if (!session->exchange.keep_alive || upload == RELAY_BROKEN)
		return session_close(proxy, session);
	if (upload == RELAY_RUNNING)
		return false;

	if (UNLIKELY(session->held_policy))
		session_rejoin_policy(proxy, session);

	/* The next request starts with a new timeout, and at the back of the line for eviction. */
	session->exchange = (struct exchange){0};
	session->wait = WAIT_NOTHING;
	if (session->standing != STANDING_IN_FLIGHT)
		roster_place(&proxy->roster, session, STANDING_UNPLACED);
	return session_enter(session, PHASE_HEAD);
}
