#include "admit/admission.h"
#include "pool/places.h"
#include "pool/servers.h"
#include "proxy/internal.h"
#include "proxy/server_tally.h"

static uint64_t hash_if_present(struct span text)
{
	return text.length ? pools_hash(text) : 0;
}

void dispatch_note_keys(struct proxy *proxy, struct session *session,
			const struct admit_request *request)
{
	struct dispatch *dispatch = &session->exchange.dispatch;
	uint16_t route = session->exchange.route;
	struct admission admission;

	dispatch->client = request->client;
	dispatch->has_client = true;
	if (LIKELY(!pools_need_user(proxy->pooling.pools, route) &&
		   !pools_need_item(proxy->pooling.pools, route)))
		return;
	admit_describe(proxy->judge, proxy->workspace, request, proxy->network->now_ns, &admission);
	dispatch->user = hash_if_present(admission.user);
	dispatch->item = hash_if_present(admission.item);
}

uint16_t dispatch_choose_pool(const struct proxy *proxy, const struct session *session)
{
	const struct exchange *exchange = &session->exchange;
	const struct policy_route *route = &proxy->policy->routes[exchange->route];
	const struct turn *turn = &proxy->pooling.queues.turn;

	/* An item that turned hot while its request waited does not send it to a second queue. */
	if (UNLIKELY(turn->session == session) && turn->pool == route->pool)
		return turn->pool;
	return pools_choose(proxy->pooling.pools, exchange->route, exchange->dispatch.item,
			    proxy->network->now_ns);
}

bool dispatch_refuses_fetch(struct proxy *proxy, const struct session *session,
			    const struct http_request *request)
{
	const struct exchange *exchange = &session->exchange;

	if (!caching_applies(proxy, exchange->route, request) ||
	    !pools_refuse_fetch(proxy->pooling.pools, exchange->pool, exchange->route,
				proxy->network->now_ns))
		return false;
	count_event(proxy->network->counters, EVENT_QUEUE_REFUSALS);
	return true;
}

static void hold_place(struct exchange *exchange)
{
	exchange->dispatch.holds_place = true;
	exchange->dispatch.place_pool = exchange->pool;
}

bool dispatch_take_place(struct proxy *proxy, struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct turn *turn = &proxy->pooling.queues.turn;

	if (exchange->pool == INDEX_GONE || !proxy->policy->pools[exchange->pool].most_in_flight)
		return true;
	if (turn->session == session && turn->pool == exchange->pool)
		turn->session = NULL;
	else if (!places_take(proxy->pooling.pools, exchange->pool))
		return false;
	hold_place(exchange);
	return true;
}

void dispatch_give_place_back(struct proxy *proxy, struct session *session)
{
	struct dispatch *dispatch = &session->exchange.dispatch;

	if (dispatch->holds_place)
		places_give_back(proxy->pooling.pools, dispatch->place_pool);
	dispatch->holds_place = false;
}

bool dispatch_holds_scarce_place(const struct proxy *proxy, const struct session *session)
{
	const struct dispatch *dispatch = &session->exchange.dispatch;

	return dispatch->holds_place &&
	       places_are_all_taken(proxy->pooling.pools, dispatch->place_pool);
}

static void leave_server(struct proxy *proxy, struct exchange *exchange)
{
	struct dispatch *dispatch = &exchange->dispatch;

	if (dispatch->is_counted)
		servers_add_in_flight(proxy->pooling.pools, exchange->server, -1);
	if (UNLIKELY(dispatch->is_trial))
		servers_end_trial(proxy->pooling.pools, exchange->pool, exchange->server,
				  TRIAL_ABANDONED, proxy->network->now_ns);
	dispatch->is_counted = dispatch->is_trial = dispatch->awaits_outcome = false;
}

bool dispatch_choose_server(struct proxy *proxy, struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct dispatch *dispatch = &exchange->dispatch;
	struct pooling *pooling = &proxy->pooling;
	enum balance balance = proxy->policy->pools[exchange->pool].balance;
	struct balance_request request = {
		.pool = exchange->pool,
		.first_tried = dispatch->first_server,
		.last_tried = exchange->server,
		.key = balance_key(balance,
				   dispatch->has_client ? &dispatch->client : &session->peer,
				   dispatch->user, dispatch->item),
	};
	struct balance_choice choice = balance_choose(&pooling->balancer, pooling->pools, &request,
						      proxy->network->now_ns);

	if (choice.server == INDEX_GONE)
		return false;
	leave_server(proxy, exchange);
	if (exchange->server == INDEX_GONE)
		dispatch->first_server = choice.server;
	exchange->server = choice.server;
	dispatch->awaits_outcome = true;
	dispatch->is_trial = choice.is_trial;
	dispatch->is_counted = balance == BALANCE_LEAST_REQUESTS;
	if (dispatch->is_counted)
		servers_add_in_flight(pooling->pools, choice.server, 1);
	return true;
}

static bool awaits_pace(const struct session *session)
{
	return !session->exchange.dispatch.pace_is_noted && session->exchange.pool != INDEX_GONE;
}

static uint64_t slow_ns(const struct proxy *proxy, const struct session *session)
{
	return proxy->policy->pools[session->exchange.pool].slow_ms * NS_PER_MS;
}

static void note_pace(struct proxy *proxy, struct session *session, bool is_late)
{
	session->exchange.dispatch.pace_is_noted = true;
	servers_note_pace(proxy->pooling.pools, session->exchange.pool, is_late,
			  proxy->network->now_ns);
	upstream_set_timer(&proxy->upstreams, session->upstream, NEVER_NS);
}

void dispatch_watch_pace(struct proxy *proxy, struct session *session)
{
	if (awaits_pace(session))
		upstream_set_timer(&proxy->upstreams, session->upstream,
				   proxy->network->now_ns + slow_ns(proxy, session));
}

/* Only the time that is spent waiting for the server counts, so no client can make a pool slow. */
void dispatch_check_pace(struct proxy *proxy, struct session *session)
{
	uint64_t now_ns = proxy->network->now_ns;
	bool waits_for_server = session->wait == WAIT_CONNECT || session->wait == WAIT_BACKEND;

	session_follow_policy(proxy, session);
	if (!session->upstream || !awaits_pace(session))
		return;

	uint64_t late_at_ns =
		(waits_for_server ? session->waiting_since_ns : now_ns) + slow_ns(proxy, session);
	if (now_ns >= late_at_ns)
		note_pace(proxy, session, true);
	else
		upstream_set_timer(&proxy->upstreams, session->upstream, late_at_ns);
}

void dispatch_tell_breaker(struct proxy *proxy, const struct upstream *upstream, uint16_t pool,
			   bool is_trial, bool failed)
{
	const struct pools *pools = proxy->pooling.pools;
	uint64_t now_ns = proxy->network->now_ns;

	if (UNLIKELY(is_trial))
		servers_end_trial(pools, pool, upstream->server,
				  failed ? TRIAL_FAILED : TRIAL_PASSED, now_ns);
	else if (servers_note_outcome(pools, pool, upstream->server, failed, now_ns))
		tally_server_event(proxy->network, upstream, SERVER_BREAKER_OPENINGS);
}

static void note_outcome(struct proxy *proxy, struct session *session, bool failed)
{
	struct dispatch *dispatch = &session->exchange.dispatch;

	if (dispatch->awaits_outcome)
		dispatch_tell_breaker(proxy, session->upstream, session->exchange.pool,
				      dispatch->is_trial, failed);
	dispatch->is_trial = dispatch->awaits_outcome = false;
}

static void note_answer(struct proxy *proxy, struct session *session, bool failed)
{
	note_outcome(proxy, session, failed);
	if (awaits_pace(session))
		note_pace(proxy, session, false);
}

void dispatch_note_reply(struct proxy *proxy, struct session *session, unsigned status)
{
	note_answer(proxy, session, status_is_failure(status));
}

void dispatch_note_success(struct proxy *proxy, struct session *session)
{
	note_answer(proxy, session, false);
}

void dispatch_note_failure(struct proxy *proxy, struct session *session)
{
	if (session->upstream) /* otherwise the lack was ours */
		note_outcome(proxy, session, true);
}

void dispatch_end(struct proxy *proxy, struct session *session)
{
	leave_server(proxy, &session->exchange);
	dispatch_give_place_back(proxy, session);
}

void dispatch_renumber(struct proxy *proxy, struct session *session)
{
	const struct succession *succession = proxy->succession;
	struct exchange *exchange = &session->exchange;
	struct dispatch *dispatch = &exchange->dispatch;

	dispatch->first_server = renumbered(&succession->servers, dispatch->first_server);
	if (dispatch->first_server == INDEX_GONE)
		dispatch->first_server = exchange->server;
	if (exchange->server == INDEX_GONE)
		dispatch->is_counted = dispatch->is_trial = dispatch->awaits_outcome = false;
	dispatch->place_pool = renumbered(&succession->pools, dispatch->place_pool);
	dispatch->holds_place &= dispatch->place_pool != INDEX_GONE;

	/* A new cap counts what is already in flight. */
	if (session->upstream && session->phase != PHASE_TUNNEL && !dispatch->holds_place &&
	    exchange->pool != INDEX_GONE && proxy->policy->pools[exchange->pool].most_in_flight) {
		places_take_regardless(proxy->pooling.pools, exchange->pool);
		hold_place(exchange);
	}
}
