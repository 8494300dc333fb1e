/* What the files of proxy/ offer one another. */
#pragma once

#include "proxy/pooling.h"
#include "proxy/proxy.h"
#include "proxy/roster.h"

/* How long a stopping proxy waits for a request that may already be on the wire. */
#define PROXY_STOP_GRACE_MS 100

struct proxy_stop {
	bool has_begun; /* every reply ends its connection */
	bool is_closed; /* no connection opens */
	bool has_ended;
	uint64_t closes_at_ns;
	uint64_t ends_at_ns;
};

struct proxy {
	struct tcp_stack *tcp;
	struct network *network;
	const struct policy *policy;
	const struct lists *lists;
	struct judge *judge;
	struct admit_workspace *workspace;
	struct spent_cookies *spent;
	struct sampler *sampler;
	struct succession *succession; /* the latest, or NULL */
	uint32_t sessions_to_sweep;
	uint8_t generation; /* counts reloads */
	struct proxy_stop stop;
	struct handshakes handshakes;
	struct relay_context relaying;
	struct roster roster;
	struct upstreams upstreams;
	struct pooling pooling;
	struct cache_access cache;
	struct timer_wheel timers;
	struct proxy_scratch scratch;
};

/* A step does what its phase can, and returns true if the session should be stepped again. */

/* request.c */
bool request_step_preamble(struct proxy *proxy, struct session *session);
bool request_step_head(struct proxy *proxy, struct session *session);
bool request_step_held_body(struct proxy *proxy, struct session *session);
/* For a request without a body that does not lie in the connection. */
bool request_judge(struct proxy *proxy, struct session *session, const struct http_request *http);
void request_parse_kept_head(struct proxy *proxy, struct session *session,
			     struct http_request *request);
void request_drop_kept_head(struct proxy *proxy, struct session *session);
/* For an admitted request that the cache cannot serve. Without room it answers 503. */
bool request_pass_miss_on(struct proxy *proxy, struct session *session,
			  const struct http_request *http);

/* backend.c */
bool backend_begin(struct proxy *proxy, struct session *session,
		   const struct http_request *request);
/* For an admitted request whose pool has been chosen. */
bool backend_seek_place(struct proxy *proxy, struct session *session);
bool backend_step_connect(struct proxy *proxy, struct session *session);
bool backend_step_await_reply(struct proxy *proxy, struct session *session);
bool backend_step_relay_reply(struct proxy *proxy, struct session *session);
bool backend_step_tunnel(struct proxy *proxy, struct session *session);
void backend_time_out(struct proxy *proxy, struct session *session);
void backend_abort(struct proxy *proxy, struct session *session);

/* answer.c */
bool answer_begin(struct proxy *proxy, struct session *session, enum reply_kind kind,
		  uint32_t retry_after_s);
bool answer_step_own_reply(struct proxy *proxy, struct session *session);
bool answer_step_finish_body(struct proxy *proxy, struct session *session);

/* session.c */
void session_advance(struct proxy *proxy, struct session *session);
/* Both let go of the backend. They return true, for a step to return in turn. */
bool session_close(struct proxy *proxy, struct session *session);
bool session_abort(struct proxy *proxy, struct session *session);
void session_evict(struct proxy *proxy, struct session *session);
/* The window that lets a whole head arrive. */
uint32_t session_head_capacity(const struct proxy *proxy);

/* handshake.c */
void handshakes_init(struct proxy *proxy, const struct proxy_settings *settings);
void handshakes_switch_policy(struct proxy *proxy);
bool handshake_step(struct proxy *proxy, struct session *session);
void handshake_leave_queue(struct proxy *proxy, struct session *session);
/* For every session on a TLS listener, after tcp_release. */
void handshake_end(struct proxy *proxy, struct session *session);

/* passage.c */
bool passage_step(struct proxy *proxy, struct session *session);
/* Once the backend has answered. */
bool passage_open(struct proxy *proxy, struct session *session);

/* cap.c */
bool cap_refuses_connection(const struct proxy *proxy, const struct policy_service *service,
			    const struct address *peer, uint32_t address_slot);
bool cap_evicts_unfinished(const struct proxy *proxy, const struct session *session);
bool cap_refuses_request(const struct proxy *proxy, const struct session *session,
			 const struct address *client);
/* For a connection's first admitted request. */
void cap_count_admission(struct proxy *proxy, const struct session *session);

/* succession.c */
void session_change_policy(struct proxy *proxy, struct session *session);
/* For a session that holds a former policy: between two requests, and at its end. */
void session_rejoin_policy(struct proxy *proxy, struct session *session);
void session_release_policy(struct session *session);

/* Comes first, whatever leads to a session. */
static inline void session_follow_policy(struct proxy *proxy, struct session *session)
{
	if (UNLIKELY(session->generation != proxy->generation))
		session_change_policy(proxy, session);
}

/* That of the session's service and own reply. Its indexes are of the proxy's all the same. */
static inline const struct policy *session_policy(const struct proxy *proxy,
						  const struct session *session)
{
	return UNLIKELY(session->held_policy) ? session->held_policy->former : proxy->policy;
}

/* timeouts.c */
void timeouts_set_timer(struct proxy *proxy, struct session *session);
void timeouts_watch(struct proxy *proxy, struct session *session);
void timeouts_expire(struct proxy *proxy, struct session *session);

static inline struct section_source head_source(struct proxy *proxy, struct tcp_endpoint *endpoint)
{
	return (struct section_source){&endpoint->receive.bytes, proxy->policy->sizes.head_bytes,
				       proxy->scratch.gathered};
}

/* Chunk framing may double a held body, and no more. */
static inline uint32_t most_held_wire_bytes(const struct proxy *proxy)
{
	return 2 * proxy->policy->sizes.inspected_body_bytes + 64;
}

static inline bool session_enter(struct session *session, enum session_phase phase)
{
	session->phase = phase;
	return true;
}
