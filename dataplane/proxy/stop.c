/* Brings the proxy to rest without cutting off a request that can still be finished. */
#include "proxy/internal.h"

#define FOR_EACH_SESSION(session, proxy)                                              \
	for (struct session * (session) = (proxy)->roster.all;                        \
	     (session) < (proxy)->roster.all + (proxy)->roster.capacity; (session)++) \
		if ((session)->service && (session)->phase != PHASE_ENDED)

static void begin(struct proxy *proxy)
{
	uint64_t now_ns = proxy->network->now_ns;

	proxy->stop = (struct proxy_stop){
		.has_begun = true,
		.closes_at_ns = now_ns + PROXY_STOP_GRACE_MS * NS_PER_MS,
		.ends_at_ns = now_ns + proxy->policy->timeouts.stop_ms * NS_PER_MS,
	};
	FOR_EACH_SESSION (session, proxy) {
		/* A client that has been promised an open connection may use it once more. */
		if (session->phase <= PHASE_AWAIT_REPLY)
			session->exchange.keep_alive = false;
		session->wait = WAIT_NOTHING;
		timeouts_watch(proxy, session);
	}
}

/* Resets tell both sides at once; silence would leave them to their own timeouts. */
static void reset_the_rest(struct proxy *proxy)
{
	struct upstreams *upstreams = &proxy->upstreams;

	FOR_EACH_SESSION (session, proxy) {
		if (session->owes_reply && session->phase != PHASE_TUNNEL)
			count_event(proxy->network->counters, EVENT_REQUESTS_CUT_OFF);
		proxy_abandon(proxy, &session->tcp);
	}
	while (!TAILQ_EMPTY(&upstreams->reclaimable))
		upstream_abort(upstreams, TAILQ_FIRST(&upstreams->reclaimable));
}

bool proxy_wind_down(struct proxy *proxy)
{
	struct proxy_stop *stop = &proxy->stop;
	uint64_t now_ns = proxy->network->now_ns;

	if (stop->has_ended)
		return true;
	if (!stop->has_begun)
		begin(proxy);
	stop->has_ended = now_ns >= stop->ends_at_ns;
	stop->is_closed = stop->has_ended || now_ns >= stop->closes_at_ns;
	stop->has_ended |= stop->is_closed && proxy->roster.count == 0;
	if (stop->has_ended)
		reset_the_rest(proxy);
	return stop->has_ended;
}
