#include "proxy/internal.h"
#include "tls/channel.h"

#define MOST_EVICTION_TRIES 32

/* For all blacklisted addresses together, on one lcore. */
#define BLOCKED_HANDSHAKES_PER_S 50
#define BLOCKED_HANDSHAKE_BURST 50

#define USE_HTTPS                                                       \
	SPAN("HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\n" \
	     "Cache-Control: no-store\r\nContent-Length: 24\r\n"        \
	     "Connection: close\r\n\r\nThis port speaks HTTPS.\n")

void handshakes_init(struct proxy *proxy, const struct proxy_settings *settings)
{
	struct handshakes *handshakes = &proxy->handshakes;

	for (unsigned queue = 0; queue < QUEUE_COUNT; queue++)
		TAILQ_INIT(&handshakes->queues[queue]);
	handshakes->most_waiting = settings->tables->waiting_handshakes;
	if (settings->terminators)
		handshakes->terminator =
			terminator_of(settings->terminators, proxy->network->lcore);
	handshakes_switch_policy(proxy);
}

void handshakes_switch_policy(struct proxy *proxy)
{
	if (proxy->handshakes.terminator)
		terminator_switch_policy(proxy->handshakes.terminator);
}

static void count_waiting(struct proxy *proxy, int change)
{
	proxy->handshakes.waiting += change;
	COUNTER_SET(proxy->network->counters->gauges[GAUGE_WAITING_HANDSHAKES],
		    proxy->handshakes.waiting);
}

static void enqueue(struct proxy *proxy, struct session *session)
{
	struct handshakes *handshakes = &proxy->handshakes;

	if (handshakes->waiting == 0 && !handshakes->has_just_stepped)
		handshakes->since_ns = proxy->network->now_ns;
	TAILQ_INSERT_TAIL(&handshakes->queues[session->opening.queue], session, opening.link);
	session->opening.is_queued = true;
	count_waiting(proxy, 1);
	tcp_defer_ack(proxy->tcp, &session->tcp);
}

void handshake_leave_queue(struct proxy *proxy, struct session *session)
{
	if (!session->opening.is_queued)
		return;
	TAILQ_REMOVE(&proxy->handshakes.queues[session->opening.queue], session, opening.link);
	session->opening.is_queued = false;
	count_waiting(proxy, -1);
}

static void give_up(struct proxy *proxy, struct session *session, enum counted_event reason)
{
	count_event(proxy->network->counters, reason);
	session->opening.stage = OPENING_REFUSED;
}

static bool refuse(struct proxy *proxy, struct session *session, enum counted_event reason)
{
	give_up(proxy, session, reason);
	return session_abort(proxy, session);
}

static bool is_over_rate(struct proxy *proxy, const struct session *session)
{
	if (session->peer_is_trusted || lists_allows(proxy->lists, &session->peer))
		return false;

	enum throttle_answer answer =
		throttle_take(terminator_throttle(proxy->handshakes.terminator), proxy->policy,
			      session->service, &session->peer, proxy->network->now_ns);
	if (answer == THROTTLE_UNKNOWN)
		count_event(proxy->network->counters, EVENT_LIMITS_SKIPPED);
	return answer == THROTTLE_OVER && !session->service->dry_run;
}

static bool make_room_in_queue(struct proxy *proxy, enum handshake_queue queue)
{
	struct handshakes *handshakes = &proxy->handshakes;
	struct session *last = TAILQ_LAST(&handshakes->queues[QUEUE_LAST], handshake_list);

	if (handshakes->waiting < handshakes->most_waiting)
		return true;
	if (queue == QUEUE_LAST || !last)
		return false;
	give_up(proxy, last, EVENT_TLS_HANDSHAKES_SHED);
	proxy_abandon(proxy, &last->tcp);
	return true;
}

/* A blacklisted client gets this far only if it is to be told so, which takes a handshake. */
static bool affords_blocked_client(struct proxy *proxy)
{
	uint64_t now_ns = proxy->network->now_ns, price_ns = NS_PER_S / BLOCKED_HANDSHAKES_PER_S;
	uint64_t paid_at_ns = MAX(proxy->handshakes.blocked_paid_at_ns, now_ns) + price_ns;

	if (paid_at_ns - now_ns > price_ns * BLOCKED_HANDSHAKE_BURST)
		return false;
	proxy->handshakes.blocked_paid_at_ns = paid_at_ns;
	return true;
}

static bool admit_hello(struct proxy *proxy, struct session *session)
{
	if (!proxy->handshakes.terminator)
		return refuse(proxy, session, EVENT_TLS_HANDSHAKES_SHED);

	bool is_over = is_over_rate(proxy, session);
	bool is_blocked = !session->peer_is_trusted && !session->service->dry_run &&
			  lists_blocks(proxy->lists, &session->peer);

	if ((is_over && session->service->tls.rate_is_limit) ||
	    (is_blocked && !affords_blocked_client(proxy)))
		return refuse(proxy, session, EVENT_TLS_HANDSHAKES_LIMITED);
	session->opening.is_blocked = is_blocked;
	session->opening.queue = is_over || is_blocked ? QUEUE_LAST : QUEUE_NEW;
	if (!make_room_in_queue(proxy, session->opening.queue))
		return refuse(proxy, session, EVENT_TLS_HANDSHAKES_SHED);
	session->opening.stage = OPENING_ADMITTED;
	enqueue(proxy, session);
	return false;
}

static bool await_more(struct proxy *proxy, struct session *session)
{
	return tcp_wire_has_ended(&session->tcp) && session_close(proxy, session);
}

static bool read_first_record(struct proxy *proxy, struct session *session)
{
	switch (channel_inspect(&session->tcp.receive.bytes)) {
	case FIRST_RECORD_PARTIAL:
		break;
	case FIRST_RECORD_WHOLE:
		/* Whoever has closed already could never finish. */
		if (!tcp_wire_has_ended(&session->tcp))
			return admit_hello(proxy, session);
		break;
	case FIRST_RECORD_HTTP:
		give_up(proxy, session, EVENT_TLS_PLAIN_REQUESTS);
		tcp_write(proxy->tcp, &session->tcp, &USE_HTTPS, 1);
		return session_close(proxy, session);
	case FIRST_RECORD_NONSENSE:
		return refuse(proxy, session, EVENT_TLS_HANDSHAKES_FAILED);
	}
	return await_more(proxy, session);
}

bool handshake_step(struct proxy *proxy, struct session *session)
{
	if (session->opening.stage == OPENING_NEW)
		return read_first_record(proxy, session);
	if (!session->tcp.layer || !channel_has_record(&session->tcp))
		return await_more(proxy, session);
	if (!session->opening.is_queued)
		enqueue(proxy, session);
	return false;
}

void handshake_end(struct proxy *proxy, struct session *session)
{
	if (session->opening.stage == OPENING_NEW || session->opening.stage == OPENING_ADMITTED)
		count_event(proxy->network->counters, EVENT_TLS_HANDSHAKES_TRUNCATED);
	if (session->tcp.layer)
		channel_release(&session->tcp);
}

/*
 * Evicts the session that has been silent for longest, but never one with a request in flight, and
 * none for a blacklisted client.
 */
static bool find_channel(struct proxy *proxy, const struct session *newcomer)
{
	struct terminator *terminator = proxy->handshakes.terminator;
	unsigned tries = newcomer->opening.is_blocked ? 0 : MOST_EVICTION_TRIES;

	for (unsigned i = 0; i < tries && !channel_is_available(terminator); i++) {
		struct session *stalest =
			CONTAINER_OF(channel_next_stalest(terminator), struct session, tcp);

		if (stalest->standing != STANDING_IN_FLIGHT)
			session_evict(proxy, stalest);
	}
	return channel_is_available(terminator);
}

static void shake_hands(struct proxy *proxy, struct session *session)
{
	struct tcp_endpoint *client = &session->tcp;

	if (!client->layer &&
	    !(find_channel(proxy, session) &&
	      channel_open(proxy->handshakes.terminator, proxy->tcp, client, session->service))) {
		refuse(proxy, session, EVENT_TLS_HANDSHAKES_SHED);
		return;
	}

	enum handshake_result result = channel_shake_hands(client, session->service);
	if (result == HANDSHAKE_UNFINISHED) {
		if (session->opening.queue == QUEUE_NEW)
			session->opening.queue = QUEUE_UNDER_WAY;
	} else if (result == HANDSHAKE_FAILED) {
		give_up(proxy, session, EVENT_TLS_HANDSHAKES_FAILED);
		session_close(proxy, session);
	} else {
		count_event(proxy->network->counters, result == HANDSHAKE_FULL
							      ? EVENT_TLS_HANDSHAKES_FULL
							      : EVENT_TLS_HANDSHAKES_RESUMED);
		session->opening.stage = OPENING_DONE;
	}
}

static void take_step(struct proxy *proxy)
{
	struct handshake_list *queue = proxy->handshakes.queues;

	while (TAILQ_EMPTY(queue))
		queue++;

	struct session *session = TAILQ_FIRST(queue);
	handshake_leave_queue(proxy, session);
	session_follow_policy(proxy, session);
	if (session->phase == PHASE_HEAD)
		shake_hands(proxy, session);
	session_advance(proxy, session);
}

/*
 * Frames go first, for as long as the last step took. So handshakes get at most half of a busy
 * lcore, and all of one that has nothing else to do. The next turn's time tells what a step took.
 */
bool proxy_shake_hands(struct proxy *proxy, bool has_had_frames)
{
	struct handshakes *handshakes = &proxy->handshakes;
	uint64_t now_ns = proxy->network->now_ns;

	if (UNLIKELY(handshakes->has_just_stepped)) {
		handshakes->has_just_stepped = false;
		handshakes->last_step_ns = now_ns - handshakes->since_ns;
		handshakes->since_ns = now_ns;
	}
	if (LIKELY(handshakes->waiting == 0) ||
	    (has_had_frames && now_ns - handshakes->since_ns <= handshakes->last_step_ns))
		return false;
	handshakes->has_just_stepped = true;
	handshakes->since_ns = now_ns;
	take_step(proxy);
	return true;
}
