/* A request's dealings with its pool: its keys, its place, and what its server makes of it. */
#pragma once

#include "admit/admit.h"

struct proxy;
struct session;
struct upstream;

/* A part of the exchange. */
struct dispatch {
	struct address client; /* where `has_client`; else the session's peer stands for it */
	uint64_t user, item;   /* from pools_hash, where the pool goes by them */
	uint16_t first_server;
	uint16_t place_pool;
	bool has_client;
	bool holds_place;
	bool awaits_outcome; /* for its server's breaker */
	bool is_trial;
	bool is_counted; /* among its server's requests in flight */
	bool pace_is_noted;
};

/* For a request that the judge has let pass, while it is still parsed. */
void dispatch_note_keys(struct proxy *proxy, struct session *session,
			const struct admit_request *request);
uint16_t dispatch_choose_pool(const struct proxy *proxy, const struct session *session);
/* The judge has not asked the pool about a page that might have been in the cache. */
bool dispatch_refuses_fetch(struct proxy *proxy, const struct session *session,
			    const struct http_request *request);

/* In the exchange's pool. True at once if that has no cap. */
bool dispatch_take_place(struct proxy *proxy, struct session *session);
void dispatch_give_place_back(struct proxy *proxy, struct session *session);
bool dispatch_holds_scarce_place(const struct proxy *proxy, const struct session *session);

/* Gives the exchange a server: its first, or the next to try. False, with no change, if none. */
bool dispatch_choose_server(struct proxy *proxy, struct session *session);

/* For each new backend connection of the session; the second, when that one's timer expires. */
void dispatch_watch_pace(struct proxy *proxy, struct session *session);
void dispatch_check_pace(struct proxy *proxy, struct session *session);

static inline bool status_is_failure(unsigned status)
{
	return status >= 502 && status <= 504;
}

/* Of the connection's server, which the policy still has. */
void dispatch_tell_breaker(struct proxy *proxy, const struct upstream *upstream, uint16_t pool,
			   bool is_trial, bool failed);
/* Only the first of these counts for each server. */
void dispatch_note_reply(struct proxy *proxy, struct session *session, unsigned status);
void dispatch_note_success(struct proxy *proxy, struct session *session);
void dispatch_note_failure(struct proxy *proxy, struct session *session);

/* Gives back whatever the request holds. */
void dispatch_end(struct proxy *proxy, struct session *session);
/* After a reload has renumbered the exchange. */
void dispatch_renumber(struct proxy *proxy, struct session *session);
