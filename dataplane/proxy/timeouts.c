/*
 * A session always waits for exactly one thing, and each has a timeout. The clock restarts when
 * the thing changes or makes progress; a request's head makes none until it is whole.
 */
#include "proxy/internal.h"

/* How long a stalled client may tie up what others are running short of. */
#define SCARCE_PATIENCE_NS (2 * NS_PER_S)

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

static uint64_t deadline_ns(const struct proxy *proxy, const struct session *session)
{
	return session->waiting_since_ns + patience_ns(&proxy->policy->timeouts, session->wait);
}

static bool client_is_stalling(enum session_wait wait)
{
	return wait == WAIT_CLIENT_READS || wait == WAIT_MORE_BODY;
}

static void set_timer(struct proxy *proxy, struct session *session)
{
	uint64_t at_ns = deadline_ns(proxy, session);

	if (client_is_stalling(session->wait))
		at_ns = MIN(at_ns, proxy->network->now_ns + SCARCE_PATIENCE_NS);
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
	set_timer(proxy, session);
}

/* A small reply that is merely being lost holds too little to matter. */
static bool holds_what_is_scarce(const struct proxy *proxy, const struct session *session)
{
	const struct upstreams *upstreams = &proxy->upstreams;
	uint32_t buffers = tcp_buffers_held(&session->tcp);

	if (session->upstream) {
		if (upstreams->serving_count > upstreams->capacity - upstreams->capacity / 4)
			return true;
		buffers += tcp_buffers_held(&session->upstream->tcp);
	}
	return buffer_pool_is_scarce(&proxy->tcp->buffers) && buffers > 2;
}

static void give_up(struct proxy *proxy, struct session *session)
{
	switch (session->wait) {
	case WAIT_CONNECT:
	case WAIT_BACKEND:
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
	if (proxy->network->now_ns < deadline_ns(proxy, session) &&
	    !holds_what_is_scarce(proxy, session)) {
		set_timer(proxy, session);
		return;
	}
	give_up(proxy, session);
	session->wait = WAIT_NOTHING;
	session_advance(proxy, session);
}
