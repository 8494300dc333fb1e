#include "common/memory.h"
#include "proxy/internal.h"

struct proxy *proxy_create(const struct proxy_settings *settings)
{
	struct proxy *proxy = table_allocate(1, sizeof(*proxy));

	if (!proxy)
		return NULL;
	proxy->tcp = settings->tcp;
	proxy->network = settings->tcp->network;
	proxy->policy = settings->policy;
	proxy->lists = settings->lists;
	proxy->judge = settings->judge;
	proxy->workspace = settings->workspace;
	proxy->spent = settings->spent;
	proxy->sampler = settings->sampler;
	proxy->cache.pages = settings->pages;
	hash_key_derive(&proxy->cache.key, settings->secret, "pages");
	handshakes_init(proxy, settings);
	pooling_init(proxy);
	proxy->relaying = (struct relay_context){proxy->tcp, &proxy->scratch,
						 proxy->policy->sizes.head_bytes};

	if (roster_init(&proxy->roster, proxy->tcp, settings->tables, settings->secret) &&
	    upstreams_init(&proxy->upstreams, proxy->tcp, proxy->policy,
			   settings->tables->backend_connections, settings->secret))
		return proxy;
	proxy_destroy(proxy);
	return NULL;
}

void proxy_destroy(struct proxy *proxy)
{
	if (!proxy)
		return;
	roster_free(&proxy->roster);
	upstreams_free(&proxy->upstreams);
	table_free(proxy);
}

/* A session with an event still queued may hold a whole request by now. */
static void make_room(struct proxy *proxy)
{
	proxy_run(proxy);

	struct session *oldest = roster_oldest(&proxy->roster);
	if (oldest && TAILQ_EMPTY(&proxy->roster.free))
		session_evict(proxy, oldest);
}

struct tcp_endpoint *proxy_open(struct proxy *proxy, const struct policy_service *service,
				const struct address *peer, bool is_from_proxy)
{
	uint32_t address_slot = roster_address_slot(&proxy->roster, peer);

	if (UNLIKELY(proxy->stop.is_closed))
		return NULL;
	if (cap_refuses_connection(proxy, service, peer, address_slot)) {
		count_event(proxy->network->counters, EVENT_CONNECTIONS_CAPPED);
		return NULL;
	}
	if (TAILQ_EMPTY(&proxy->roster.free))
		make_room(proxy);

	struct session *session = roster_take(&proxy->roster, address_slot);
	if (!session) {
		count_event(proxy->network->counters, EVENT_CONNECTIONS_FULL);
		return NULL;
	}
	session->service = service;
	session->generation = proxy->generation;
	session->peer = *peer;
	session->peer_is_trusted = is_from_proxy;
	session->phase = is_from_proxy && service->client_naming == CLIENT_IN_PROXY_PROTOCOL
				 ? PHASE_PREAMBLE
				 : PHASE_HEAD;
	count_event(proxy->network->counters, EVENT_CONNECTIONS_OPENED);
	return &session->tcp;
}

void proxy_abandon(struct proxy *proxy, struct tcp_endpoint *client)
{
	struct session *session = CONTAINER_OF(client, struct session, tcp);

	session_follow_policy(proxy, session);
	session_abort(proxy, session);
	session_advance(proxy, session);
}

void proxy_run(struct proxy *proxy)
{
	struct tcp_endpoint *endpoint;
	struct session *surplus;

	while ((endpoint = tcp_next_event(proxy->tcp))) {
		if (tcp_was_accepted(endpoint)) {
			session_advance(proxy, CONTAINER_OF(endpoint, struct session, tcp));
			continue;
		}

		struct upstream *upstream = CONTAINER_OF(endpoint, struct upstream, tcp);
		if (upstream->session)
			session_advance(proxy, upstream->session);
		else
			pooling_tend(proxy, upstream);
	}
	while ((surplus = roster_surplus(&proxy->roster)))
		session_evict(proxy, surplus);
}

void proxy_expire_timers(struct proxy *proxy)
{
	struct timer *timer;

	while ((timer = timer_wheel_expire(&proxy->timers, proxy->network->now_ns)))
		timeouts_expire(proxy, CONTAINER_OF(timer, struct session, timer));
	caching_wake_waiters(proxy);
	pooling_expire_timers(proxy);
}

uint64_t proxy_next_deadline(const struct proxy *proxy)
{
	uint64_t sessions_ns = proxy->handshakes.waiting || proxy->handshakes.has_just_stepped
				       ? proxy->network->now_ns
				       : timer_wheel_next_ns(&proxy->timers);
	uint64_t upstreams_ns = pooling_next_deadline(proxy);

	sessions_ns = MIN(sessions_ns, caching_next_deadline(&proxy->cache));
	return MIN(sessions_ns, upstreams_ns);
}
