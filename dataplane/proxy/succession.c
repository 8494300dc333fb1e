/*
 * Brings sessions from one policy to the next: each when it is next touched, or else by a sweep.
 *
 * A session that cannot move holds the former policy until it can. That is one in the middle of
 * our own reply, and one whose listener is gone, which ends with its present request.
 */
#include "proxy/internal.h"

#define SESSIONS_PER_STEP 128

void proxy_switch_policy(struct proxy *proxy, struct succession *succession, struct judge *judge)
{
	proxy->policy = succession->policy;
	proxy->judge = judge;
	proxy->relaying.trailer_limit = proxy->policy->sizes.head_bytes;
	proxy->succession = succession;
	proxy->generation++;
	handshakes_switch_policy(proxy);
	proxy->sessions_to_sweep = proxy->roster.capacity;
	pooling_switch_policy(proxy, succession);
}

static const struct policy_service *service_of(const struct proxy *proxy,
					       const struct session *session)
{
	const struct policy_listener *listener = policy_listener_at(
		proxy->policy, &session->tcp.flow.local, session->tcp.flow.local_port);

	/* One that now speaks something else is as good as gone. */
	if (!listener || listener->protocol != session->protocol)
		return NULL;
	return &proxy->policy->services[listener->service];
}

static void join_service(const struct proxy *proxy, struct session *session,
			 const struct policy_service *service)
{
	bool is_from_proxy = policy_trusts(proxy->policy, service, &session->tcp.flow.remote);

	session->service = service;
	if (!is_from_proxy)
		session->peer = session->tcp.flow.remote;
	session->peer_is_trusted = policy_trusts(proxy->policy, service, &session->peer);
	if (session->phase == PHASE_PREAMBLE &&
	    !(is_from_proxy && service->client_naming == CLIENT_IN_PROXY_PROTOCOL))
		session->phase = PHASE_HEAD;
}

void session_release_policy(struct session *session)
{
	session->held_policy->holders--;
	session->held_policy = NULL;
}

void session_rejoin_policy(struct proxy *proxy, struct session *session)
{
	join_service(proxy, session, service_of(proxy, session));
	session_release_policy(session);
}

static void renumber_exchange(const struct proxy *proxy, struct session *session)
{
	const struct succession *succession = proxy->succession;
	struct exchange *exchange = &session->exchange;

	exchange->route = renumbered(&succession->routes, exchange->route);
	exchange->server = renumbered(&succession->servers, exchange->server);
	exchange->pool = renumbered(&succession->pools, exchange->pool);
	if (exchange->pool == INDEX_GONE && exchange->route != INDEX_GONE)
		exchange->pool = proxy->policy->routes[exchange->route].pool;
	if (session->upstream)
		session->upstream->server = exchange->server;
}

static bool awaits_verdict(const struct session *session)
{
	return session->phase <= PHASE_HELD_BODY ||
	       waiter_awaits_verdict(&session->exchange.waiter);
}

OUT_OF_LINE void session_change_policy(struct proxy *proxy, struct session *session)
{
	const struct policy_service *service = service_of(proxy, session);
	struct exchange *exchange = &session->exchange;
	bool is_in_own_reply =
		session->phase == PHASE_OWN_REPLY && exchange->own_reply.head_is_sent;

	session->generation = proxy->generation;
	renumber_exchange(proxy, session);
	dispatch_renumber(proxy, session);
	if (!session->held_policy && (!service || is_in_own_reply)) {
		session->held_policy = proxy->succession;
		session->held_policy->holders++;
	}
	if (!service) {
		exchange->keep_alive = false;
		if (awaits_verdict(session))
			session_close(proxy, session);
	} else if (!session->held_policy) {
		join_service(proxy, session, service);
		if (awaits_verdict(session) && exchange->route == INDEX_GONE)
			exchange->route = policy_unmatched_route(service);
	}
}

static bool is_open(const struct session *session)
{
	return session->service && session->phase != PHASE_ENDED;
}

bool proxy_update_some_sessions(struct proxy *proxy)
{
	uint32_t count = MIN(proxy->sessions_to_sweep, SESSIONS_PER_STEP);

	for (uint32_t i = 0; i < count; i++) {
		struct session *session = &proxy->roster.all[--proxy->sessions_to_sweep];

		if (is_open(session))
			session_advance(proxy, session);
		if (is_open(session))
			timeouts_set_timer(proxy, session);
	}
	return count > 0;
}
