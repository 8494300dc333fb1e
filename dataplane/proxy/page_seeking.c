/* Finds a request's page, waits for it, or sends the request on to fetch it. */
#include "proxy/internal.h"

#define LOOK_INTERVAL_NS NS_PER_MS
#define WAKES_PER_TURN 128
/* After so many pages that did not suit it, a request goes to the backend alone. */
#define MOST_WAITS 4
/* One waiter tries again for all. If that fails too, so do the rest. */
#define MOST_FAILURES 2
/* So many may always wait: even with heads of 32 KB they hold only a quarter of the buffers. */
#define BUFFERS_PER_SURE_WAITER 64

bool caching_applies(const struct proxy *proxy, uint16_t route, const struct http_request *request)
{
	return UNLIKELY(proxy->policy->routes[route].answers.cache_ms > 0) && proxy->cache.pages &&
	       http_may_use_cache(request);
}

/* By names and not by indexes, so that pages outlast a reload. */
static uint64_t page_key(const struct proxy *proxy, const struct session *session,
			 const struct http_request *request)
{
	const struct policy *policy = proxy->policy;
	const struct span parts[] = {
		policy_span(policy, session->service->name),
		policy_span(policy,
			    policy->pools[policy->routes[session->exchange.route].pool].name),
		request->host,
		request->target,
	};
	uint64_t hash = session->exchange.is_secure;

	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
		hash = hash_bytes(&proxy->cache.key, hash, parts[i].data, parts[i].length);
	if (!session->peer_is_trusted)
		return hash;
	return http_proxied_key(&proxy->cache.key, hash,
				policy_span(policy, session->service->client_header),
				&request->head);
}

bool caching_begin(struct proxy *proxy, struct session *session, const struct http_request *request,
		   bool is_for_user)
{
	session->exchange.caching = (struct caching){
		.role = CACHING_SEEKS,
		.is_for_user = is_for_user,
		.page_key = page_key(proxy, session, request),
	};
	return session_enter(session, PHASE_AWAIT_PAGE);
}

static void start_waiting(struct proxy *proxy, struct caching *caching)
{
	struct cache_access *cache = &proxy->cache;

	if (cache->waiter_count++ == 0)
		cache->look_at_ns = proxy->network->now_ns + LOOK_INTERVAL_NS;
	LIST_INSERT_HEAD(&cache->lanes[pages_lane(cache->pages, caching->page)], caching, link);
	caching->role = CACHING_WAITS;
}

static void stop_waiting(struct proxy *proxy, struct caching *caching)
{
	if (caching->role != CACHING_WAITS)
		return;
	LIST_REMOVE(caching, link);
	proxy->cache.waiter_count--;
	caching->role = CACHING_SEEKS;
}

static void let_page_go(struct proxy *proxy, struct caching *caching)
{
	stop_waiting(proxy, caching);
	if (caching->page)
		pages_release(proxy->cache.pages, caching->page);
	caching->page = NULL;
}

static void leave(struct proxy *proxy, struct caching *caching, enum page_state unfinished,
		  enum reply_kind failure)
{
	if (LIKELY(caching->role == CACHING_NONE))
		return;
	if (caching->page && (caching->role == CACHING_FETCHES || caching->role == CACHING_FILLS)) {
		caching->page->failure = failure;
		pages_settle(proxy->cache.pages, caching->page, unfinished, 0,
			     proxy->network->now_ns);
	}
	let_page_go(proxy, caching);
	caching->role = CACHING_NONE;
}

void caching_leave(struct proxy *proxy, struct session *session)
{
	leave(proxy, &session->exchange.caching, PAGE_ABANDONED, REPLY_BACKEND_FAILED);
}

void caching_fail(struct proxy *proxy, struct session *session, enum reply_kind failure)
{
	leave(proxy, &session->exchange.caching, PAGE_FAILED, failure);
}

static bool fail(struct proxy *proxy, struct session *session, enum reply_kind failure)
{
	if (failure == REPLY_BACKEND_FAILED)
		count_event(proxy->network->counters, EVENT_BACKEND_FAILURES);
	if (failure == REPLY_BACKEND_TIMEOUT)
		count_event(proxy->network->counters, EVENT_BACKEND_TIMEOUTS);
	return answer_begin(proxy, session, failure, 0);
}

/* For a request whose route a reload has removed while it waited. */
static bool route_anew(struct proxy *proxy, struct session *session,
		       const struct http_request *http)
{
	struct admit_request request = {.service = session->service,
					.http = http,
					.has_body = true,
					.client_is_cleared = true};
	struct admit_case routed;

	if (session->held_policy)
		return false;
	admit_route(proxy->judge, proxy->workspace, &request, &routed);
	session->exchange.route = routed.ruling.route;
	return true;
}

static bool go_to_backend(struct proxy *proxy, struct session *session,
			  const struct http_request *request, bool may_store)
{
	session->exchange.caching.role =
		may_store && !request->is_head ? CACHING_FETCHES : CACHING_NONE;
	count_event(proxy->network->counters, EVENT_CACHE_MISSES);
	return request_pass_miss_on(proxy, session, request);
}

static enum page_find find_page(struct proxy *proxy, struct session *session,
				const struct http_request *request)
{
	struct cache_access *cache = &proxy->cache;
	struct caching *caching = &session->exchange.caching;
	struct page_wish wish = {
		.key = caching->page_key,
		.now_ns = proxy->network->now_ns,
		.life_ns =
			proxy->policy->routes[session->exchange.route].answers.cache_ms * NS_PER_MS,
		.is_for_user = caching->is_for_user,
		/* A client that has not read its earlier replies could stall the fetch. */
		.may_claim = !request->is_head && !tcp_is_sending(&session->tcp),
	};
	struct http_vary vary;
	enum page_find find = pages_seek(cache->pages, &wish, &caching->page, &vary);

	if (find == PAGE_HAS_VARIANTS) {
		wish.key = http_variant_key(&cache->key, wish.key, &vary, &request->head);
		find = pages_seek(cache->pages, &wish, &caching->page, &vary);
	}
	caching->variant_key = wish.key;
	return find;
}

/* Each waiter keeps its head in buffers, and together they must leave room for the page. */
static bool has_room_to_wait(const struct proxy *proxy)
{
	const struct buffer_pool *buffers = &proxy->tcp->buffers;

	return buffers->free_count > buffers->capacity / 2 ||
	       proxy->cache.waiter_count < buffers->capacity / BUFFERS_PER_SURE_WAITER;
}

static bool seek(struct proxy *proxy, struct session *session, const struct http_request *request)
{
	struct exchange *exchange = &session->exchange;

	if (exchange->route == INDEX_GONE && !route_anew(proxy, session, request))
		return fail(proxy, session, REPLY_BACKEND_FAILED);
	if (exchange->caching.waits >= MOST_WAITS ||
	    !caching_applies(proxy, exchange->route, request))
		return go_to_backend(proxy, session, request, false);

	enum page_find find = find_page(proxy, session, request);
	if (find == PAGE_IS_FOUND && exchange->caching.page->state == PAGE_FETCHING &&
	    !has_room_to_wait(proxy)) {
		count_event(proxy->network->counters, EVENT_CACHE_FULL);
		return fail(proxy, session, REPLY_OVERLOADED);
	}
	if (find == PAGE_IS_FOUND)
		return true;
	if (find == PAGE_IS_ABSENT && !request->is_head)
		return false; /* until the client has taken its earlier replies */
	if (find == PAGE_HAS_NO_ROOM)
		count_event(proxy->network->counters, EVENT_CACHE_FULL);
	return go_to_backend(proxy, session, request, find != PAGE_HAS_NO_ROOM);
}

static bool suits(const struct proxy *proxy, const struct caching *caching,
		  const struct http_request *request)
{
	const struct page *page = caching->page;

	return (page->state == PAGE_STORED || page->state == PAGE_SHARED) &&
	       (page->is_public || !caching->is_for_user) &&
	       page->key == http_variant_key(&proxy->cache.key, caching->page_key, &page->vary,
					     &request->head);
}

bool caching_step_await_page(struct proxy *proxy, struct session *session)
{
	struct caching *caching = &session->exchange.caching;
	struct http_request request;

	stop_waiting(proxy, caching);
	if (caching->page && caching->page->state == PAGE_FETCHING) {
		start_waiting(proxy, caching);
		return false;
	}
	request_parse_kept_head(proxy, session, &request);
	if (!caching->page)
		return seek(proxy, session, &request);
	if (suits(proxy, caching, &request)) {
		count_event(proxy->network->counters, EVENT_CACHE_HITS);
		caching->role = CACHING_READS;
		return session_enter(session, PHASE_SEND_PAGE);
	}
	if (caching->page->state == PAGE_FAILED && ++caching->failures == MOST_FAILURES)
		return fail(proxy, session, caching->page->failure);
	caching->waits++;
	let_page_go(proxy, caching);
	return true;
}

/* A backend that is still sending a long page is not silent, so the request may try it itself. */
void caching_time_out(struct proxy *proxy, struct session *session)
{
	struct caching *caching = &session->exchange.caching;

	if (!caching->page || !caching->page->has_begun) {
		fail(proxy, session, REPLY_BACKEND_TIMEOUT);
		return;
	}
	caching->waits = MOST_WAITS;
	let_page_go(proxy, caching);
}

/* Makes the waiters of the next lane with news due. False at the end of a round. */
static bool find_news(struct cache_access *cache)
{
	while (cache->next_lane < PAGE_LANES) {
		unsigned lane = cache->next_lane++;
		struct caching *first = LIST_FIRST(&cache->lanes[lane]);

		if (!first || cache->news_seen[lane] == pages_news(cache->pages, lane))
			continue;
		cache->news_seen[lane] = pages_news(cache->pages, lane);
		LIST_INIT(&cache->lanes[lane]);
		cache->due.lh_first = first;
		first->link.le_prev = &cache->due.lh_first;
		return true;
	}
	cache->next_lane = 0;
	return false;
}

void caching_wake_waiters(struct proxy *proxy)
{
	struct cache_access *cache = &proxy->cache;
	uint64_t now_ns = proxy->network->now_ns;

	if (now_ns < caching_next_deadline(cache))
		return;
	for (unsigned i = 0; i < WAKES_PER_TURN; i++) {
		if (LIST_EMPTY(&cache->due) && !find_news(cache)) {
			cache->look_at_ns = now_ns + LOOK_INTERVAL_NS;
			return;
		}
		session_advance(proxy, CONTAINER_OF(LIST_FIRST(&cache->due), struct session,
						    exchange.caching));
	}
}
