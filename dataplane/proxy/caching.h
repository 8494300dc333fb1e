/*
 * The way of an admitted request on a route with `cache`.
 *
 *   AWAIT_PAGE -+-> SEND_PAGE     the page is stored, or another request has just fetched it
 *               +-> the backend   as the fetcher that others wait for, or alone
 *
 * A fetcher stores the body as fast as the backend sends it and serves its own client from there,
 * so a slow or departed client holds up nobody.
 */
#pragma once

#include "proxy/pages.h"

struct proxy;
struct session;

enum caching_role {
	CACHING_NONE,
	CACHING_SEEKS,
	CACHING_WAITS,
	CACHING_FETCHES, /* with a page if others may wait for it */
	CACHING_FILLS,
	CACHING_READS,
};

/* Part of the exchange. */
struct caching {
	enum caching_role role;
	bool is_for_user;
	bool is_stored_for_later; /* of a page that is being filled */
	uint8_t waits, failures;
	uint64_t page_key, variant_key;
	struct page *page; /* held */
	struct page_cursor cursor;
	LIST_ENTRY(caching) link; /* among the waiters */
};

LIST_HEAD(caching_list, caching);

/* One lcore's side of the cache. Nobody wakes an lcore, so it looks for news while any wait. */
struct cache_access {
	struct pages *pages; /* NULL: nothing is cached */
	struct hash_key key;
	uint32_t waiter_count;
	uint64_t look_at_ns;
	unsigned next_lane;
	uint32_t news_seen[PAGE_LANES];
	struct caching_list lanes[PAGE_LANES];
	struct caching_list due;
};

/* page_seeking.c */
bool caching_applies(const struct proxy *proxy, uint16_t route, const struct http_request *request);
bool caching_begin(struct proxy *proxy, struct session *session, const struct http_request *request,
		   bool is_for_user);
bool caching_step_await_page(struct proxy *proxy, struct session *session);
void caching_time_out(struct proxy *proxy, struct session *session);
void caching_wake_waiters(struct proxy *proxy);
/* Lets go of the page. If it was still to be fetched, one of its waiters takes over. */
void caching_leave(struct proxy *proxy, struct session *session);
/* The same, but they learn of `failure`, and may give up. */
void caching_fail(struct proxy *proxy, struct session *session, enum reply_kind failure);

static inline uint64_t caching_next_deadline(const struct cache_access *cache)
{
	return cache->waiter_count > 0 ? cache->look_at_ns : NEVER_NS;
}

/* page_passing.c */
bool caching_step_send_page(struct proxy *proxy, struct session *session);
/* For a fetcher's final reply, before its head is passed on. */
void caching_take_reply(struct proxy *proxy, struct session *session,
			const struct http_response *response);
/* Comes before the relay of the body. False while the page has more for the client. */
bool caching_pass_stored(struct proxy *proxy, struct session *session);
/* For a session whose client is gone. True if it goes on, since others may need its page. */
bool caching_outlives_client(struct session *session);
