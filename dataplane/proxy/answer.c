/* Replies that we give ourselves on a connection, and what follows any reply. */
#include "http/reply.h"
#include "proxy/internal.h"

bool answer_begin(struct proxy *proxy, struct session *session, enum reply_kind kind,
		  uint32_t retry_after_s)
{
	backend_abort(proxy, session);
	request_drop_kept_head(proxy, session);
	session->exchange.own_reply.kind = kind;
	session->exchange.own_reply.retry_after_s = retry_after_s;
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

bool answer_step_own_reply(struct proxy *proxy, struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct own_reply *own = &exchange->own_reply;
	const struct policy *policy = session_policy(proxy, session);
	const struct policy_reply *reply = &policy->replies[own->kind];
	struct span body = exchange->is_head ? SPAN("") : policy_span(policy, reply->body);
	struct span parts[2] = {{proxy->scratch.rewritten, 0}, span_after(body, own->body_sent)};
	uint32_t room = tcp_send_room(proxy->tcp, &session->tcp);

	/* Many clients read nothing until they have written everything. */
	discard_body(proxy, session);

	if (!own->head_is_sent)
		parts[0].length = http_write_reply_head(proxy->scratch.rewritten,
							policy_span(policy, reply->head),
							style_of(exchange), own->retry_after_s);
	parts[1].length = MIN(parts[1].length, room);
	if (!tcp_write(proxy->tcp, &session->tcp, parts, ARRAY_LENGTH(parts)))
		return false;

	own->head_is_sent = true;
	own->body_sent += parts[1].length;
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
