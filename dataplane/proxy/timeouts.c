/*
 * A session always waits for exactly one thing, and each has a timeout. The clock restarts when
 * the thing changes or makes progress; a request's head makes none until it is whole.
 * A client that ties up what others are running short of must also keep a pace.
 */
#include "proxy/internal.h"

/* A small reply may merely be getting lost, so it has time for several retransmissions. */
#define SMALL_REPLY_BUFFERS 3
#define SMALL_REPLY_PERIODS 4

static enum session_wait wait_of(const struct session *session)
{
	if (session->phase == PHASE_CONNECT)
		return WAIT_CONNECT;
	if (tcp_is_sending(&session->tcp))
		return WAIT_CLIENT_READS;

	switch (session->phase) {
	case PHASE_HEAD:
		return session->standing == STANDING_IDLE ? WAIT_NEXT_REQUEST : WAIT_WHOLE_REQUEST;
	case PHASE_PREAMBLE:
	case PHASE_HELD_BODY:
		return WAIT_WHOLE_REQUEST;
	case PHASE_AWAIT_REPLY:
	case PHASE_RELAY_REPLY:
		return session->exchange.upload.status == RELAY_RUNNING &&
				       !tcp_is_sending(&session->upstream->tcp)
			       ? WAIT_MORE_BODY
			       : WAIT_BACKEND;
	case PHASE_AWAIT_PAGE:
	case PHASE_QUEUED:
		return WAIT_BACKEND;
	case PHASE_FINISH_BODY:
		return WAIT_MORE_BODY;
	case PHASE_TUNNEL:
		return WAIT_TUNNEL;
	default:
		return WAIT_CLIENT_READS;
	}
}

/* A number that changes when the wait makes progress. */
static uint32_t progress_of(const struct session *session, enum session_wait wait)
{
	const struct tcp_endpoint *backend = session->upstream ? &session->upstream->tcp : NULL;
	uint32_t at_backend = backend ? backend->send.unacknowledged + backend->receive.next : 0;

	switch (wait) {
	case WAIT_CLIENT_READS:
		return session->tcp.send.unacknowledged;
	case WAIT_MORE_BODY:
		return session->tcp.receive.next + at_backend;
	case WAIT_BACKEND:
	case WAIT_TUNNEL:
		return at_backend;
	default:
		return 0;
	}
}

static uint64_t patience_ns(const struct policy_timeouts *timeouts, enum session_wait wait)
{
	const uint32_t milliseconds[] = {
		[WAIT_NEXT_REQUEST] = timeouts->idle_ms,
		[WAIT_WHOLE_REQUEST] = timeouts->request_ms,
		[WAIT_MORE_BODY] = timeouts->request_ms,
		[WAIT_CLIENT_READS] = timeouts->send_ms,
		[WAIT_CONNECT] = timeouts->connect_ms,
		[WAIT_BACKEND] = timeouts->backend_ms,
		[WAIT_TUNNEL] = timeouts->tunnel_ms,
	};

	return milliseconds[wait] * NS_PER_MS;
}

/* A stop waits long only for requests. */
static uint64_t patience_of_a_stop_ns(const struct session *session)
{
	if (session->wait == WAIT_NEXT_REQUEST)
		return PROXY_STOP_GRACE_MS * NS_PER_MS;
	if (session->wait == WAIT_TUNNEL ||
	    (session->phase == PHASE_CLOSING && !session->owes_reply))
		return NS_PER_S;
	return NEVER_NS;
}

static uint64_t deadline_ns(const struct proxy *proxy, const struct session *session)
{
	uint64_t wait_ns = patience_ns(&proxy->policy->timeouts, session->wait);

	if (UNLIKELY(proxy->stop.has_begun))
		wait_ns = MIN(wait_ns, patience_of_a_stop_ns(session));
	return session->waiting_since_ns + wait_ns;
}

static bool client_is_stalling(enum session_wait wait)
{
	return wait == WAIT_CLIENT_READS || wait == WAIT_MORE_BODY;
}

/* It has all that the backend has sent of a stream, however little that is. */
static bool client_has_caught_up(const struct session *session)
{
	return session->wait == WAIT_TUNNEL ||
	       (session->wait == WAIT_BACKEND && session->phase == PHASE_RELAY_REPLY &&
		session->exchange.upload.status != RELAY_RUNNING);
}

static void note_pace(const struct proxy *proxy, struct session *session)
{
	if (client_has_caught_up(session))
		pace_restart(&session->pace, &session->tcp);
	pace_note(&session->pace, &session->tcp, session->buffers_charged,
		  client_is_stalling(session->wait), proxy->network->now_ns);
}

void timeouts_set_timer(struct proxy *proxy, struct session *session)
{
	uint64_t at_ns = deadline_ns(proxy, session);

	if (client_is_stalling(session->wait))
		at_ns = MIN(at_ns, pace_deadline_ns(&session->pace));
	timer_set(&proxy->timers, &session->timer, at_ns);
}

void timeouts_watch(struct proxy *proxy, struct session *session)
{
	enum session_wait wait = wait_of(session);
	uint32_t progress = progress_of(session, wait);

	if (wait == session->wait && progress == session->progress)
		return;
	session->wait = wait;
	session->progress = progress;
	session->waiting_since_ns = proxy->network->now_ns;
	note_pace(proxy, session);
	timeouts_set_timer(proxy, session);
}

static bool is_too_slow_for_what_is_scarce(const struct proxy *proxy, const struct session *session)
{
	const struct buffer_pool *pool = &proxy->tcp->buffers;
	uint32_t periods = session->pace.periods_missed;
	uint32_t buffers = session_buffers_held(session);
	/* Well before the reserve, where transfers that do keep up would stall too. */
	bool buffers_are_scarce = pool->free_count < buffer_pool_reserve(pool) * 3 / 2;

	if (!client_is_stalling(session->wait) || periods == 0)
		return false;
	if (session->upstream && upstreams_are_scarce(&proxy->upstreams))
		return true;
	if (buffers_are_scarce && buffers > SMALL_REPLY_BUFFERS)
		return true;
	return periods >= SMALL_REPLY_PERIODS &&
	       ((buffers_are_scarce && buffers > 0) || roster_is_scarce(&proxy->roster) ||
		dispatch_holds_scarce_place(proxy, session));
}

static void give_up(struct proxy *proxy, struct session *session)
{
	switch (session->wait) {
	case WAIT_CONNECT:
	case WAIT_BACKEND:
		if (session->phase == PHASE_AWAIT_PAGE)
			caching_time_out(proxy, session);
		else
			backend_time_out(proxy, session);
		break;
	case WAIT_NEXT_REQUEST:
	case WAIT_TUNNEL:
		session_close(proxy, session);
		break;
	default:
		count_event(proxy->network->counters, EVENT_CLIENT_TIMEOUTS);
		/* A FIN would pass a cut reply for a whole one, or wait behind unread bytes. */
		if (session->wait == WAIT_CLIENT_READS || session->phase == PHASE_RELAY_REPLY)
			session_abort(proxy, session);
		else
			session_close(proxy, session);
	}
}

void timeouts_expire(struct proxy *proxy, struct session *session)
{
	session_follow_policy(proxy, session);
	note_pace(proxy, session);
	pace_count_missed_periods(&session->pace);
	if (proxy->network->now_ns < deadline_ns(proxy, session) &&
	    !is_too_slow_for_what_is_scarce(proxy, session)) {
		timeouts_set_timer(proxy, session);
		return;
	}
	give_up(proxy, session);
	session->wait = WAIT_NOTHING;
	session_advance(proxy, session);
}
